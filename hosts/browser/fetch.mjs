// Has Chromium fetch URLs at once, and passes each body on as the page receives it.
// usage: node fetch.mjs JOB.json
import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { createRequire } from "node:module";

const job = JSON.parse(readFileSync(process.argv[2], "utf8"));
const puppeteer = createRequire(job.modules)("puppeteer-core");

async function launch() {
  const options = { executablePath: job.chromium, pipe: true, timeout: 0, protocolTimeout: 0 };
  try {
    return await puppeteer.launch({ ...options, args: job.flags });
  } catch {
    console.log("this kernel allows no sandbox; running without one");
    return puppeteer.launch({ ...options, args: [...job.flags, "--no-sandbox"] });
  }
}

// Runs in the page. A message is a stream's number, then a chunk, or nothing at its end.
function fetchAll(urls) {
  const one = async (url, number) => {
    const response = await fetch(url, { cache: "no-store" });
    if (!response.ok) throw new Error(`status ${response.status}`);
    for await (const chunk of response.body) globalThis.deliver(`${number} ${chunk.toBase64()}`);
    globalThis.deliver(`${number}`);
  };
  return Promise.all(urls.map(one));
}

// The browser goes on starting up after it first answers, and that must not be timed.
async function settle(browser) {
  const session = await browser.target().createCDPSession();
  for (let before = -1, rounds = 0; rounds < 50; rounds++) {
    const { processInfo } = await session.send("SystemInfo.getProcessInfo");
    const used = processInfo.reduce((sum, each) => sum + each.cpuTime, 0);
    if (used - before < 0.015) return;
    before = used;
    await new Promise((resolve) => setTimeout(resolve, 150));
  }
}

const browser = await launch();
try {
  const [page] = await browser.pages();
  const session = await page.createCDPSession();
  const outputs = Object.values(job.outputs).map((path) => openSync(path, "w"));
  session.on("Runtime.bindingCalled", ({ payload }) => {
    const [number, chunk] = payload.split(" ");
    if (chunk === undefined) closeSync(outputs[number]);
    else writeSync(outputs[number], Buffer.from(chunk, "base64"));
  });
  await session.send("Runtime.enable");
  await session.send("Runtime.addBinding", { name: "deliver" });
  // A first fetch starts the browser's network code. This one fails before it sends a packet.
  await page.evaluate(() => fetch("https://nowhere.invalid/").catch(() => {}));
  await settle(browser);
  const { exceptionDetails } = await session.send("Runtime.evaluate", {
    expression: `(${fetchAll})(${JSON.stringify(Object.keys(job.outputs))})`,
    awaitPromise: true,
  });
  if (exceptionDetails) throw new Error(exceptionDetails.text);
} catch (error) {
  console.log(error.message);
  process.exitCode = 1;
}
// Its lane ends the browser; closing it properly would only cost CPU time.
process.exit();
