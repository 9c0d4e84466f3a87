// What the browser scripts share. Each is run as: node SCRIPT.mjs JOB.json
import { readFileSync, readSync, writeFileSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import * as firefox from "./firefox.mjs";

export const job = JSON.parse(readFileSync(process.argv[2], "utf8"));
export const require = createRequire(job.modules);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const save = (name, value) => writeFileSync(name, JSON.stringify(value));
export const VIEWPORT = { width: 1280, height: 720 };

export async function launch() {
  const puppeteer = require("puppeteer-core");
  const options = {
    executablePath: job.browser,
    userDataDir: job.profile,
    defaultViewport: VIEWPORT,
    pipe: true,
    timeout: 0,
    protocolTimeout: 0,
  };
  if (job.firefox) return puppeteer.launch({ ...options, ...firefox.options(job) });
  try {
    return await puppeteer.launch({ ...options, args: job.flags });
  } catch {
    console.log("this kernel allows no sandbox; running without one");
    return puppeteer.launch({ ...options, args: [...job.flags, "--no-sandbox"] });
  }
}

// Makes the page one that may read this URL, without a request.
export async function blankFor(page, url) {
  if (job.firefox) await firefox.openBlank(page, url);
}

// The browser goes on starting up after it first answers, and that must not be timed.
export async function settle(browser, page) {
  // A first fetch starts the browser's network code. This one fails before it sends a packet.
  await page.evaluate(() => fetch("https://nowhere.invalid/").catch(() => {}));
  const session = job.firefox || (await browser.target().createCDPSession());
  const chromiumSeconds = async () => {
    const { processInfo } = await session.send("SystemInfo.getProcessInfo");
    return processInfo.reduce((sum, each) => sum + each.cpuTime, 0);
  };
  for (let before = -1, rounds = 0; rounds < (job.firefox ? 200 : 50); rounds++) {
    const used = job.firefox ? firefox.cpuSeconds(browser) : await chromiumSeconds();
    if (used - before < 0.015) return;
    before = used;
    await sleep(150);
  }
}

// Tells the lab that the timed part is about to begin, or has ended, and waits for its word.
export function checkpoint() {
  if (!job.timed) return;
  writeSync(3, ".");
  readSync(3, Buffer.alloc(1));
}

// Runs a script's work. Its lane ends the browser; closing it properly would only cost CPU time.
export async function main(work) {
  const browser = await launch();
  try {
    await work(browser, (await browser.pages())[0]);
  } catch (error) {
    console.log(error.message);
    process.exitCode = 1;
  }
  if (job.closes) await browser.close();
  process.exit();
}
