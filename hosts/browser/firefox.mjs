// Firefox has no DevTools protocol. This does the same work over WebDriver BiDi.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";

const TICKS_PER_S = 100;
const BLANK = "/.quiclab-blank";

export function options({ profile = `${process.env.HOME}/profile-${process.pid}`, firefox }) {
  mkdirSync(profile, { recursive: true });
  const trust = ["-A", "-n", "quiclab", "-t", "C,,", "-i", firefox.authority];
  execFileSync("certutil", [...trust, "-d", `sql:${profile}`]);
  return { browser: "firefox", userDataDir: profile, extraPrefsFirefox: firefox.preferences, pipe: false };
}

// Of all its processes, which Puppeteer starts in a group of their own.
export function cpuSeconds(browser) {
  let ticks = 0;
  for (const pid of readdirSync("/proc").filter(Number)) {
    try {
      const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").map(Number);
      if (fields[2] === browser.process().pid) ticks += fields[11] + fields[12];
    } catch {
      // it has just ended
    }
  }
  return ticks / TICKS_PER_S;
}

// Firefox lets no page read another origin. So we hand it an empty page of the server's own
// origin, which never touches the network.
export async function openBlank(page, url) {
  const answer = (request) => request.respond({ contentType: "text/html", body: '<link rel="icon" href="data:,">' });
  await page.setRequestInterception(true);
  page.on("request", answer);
  await page.goto(new URL(BLANK, url).href);
  page.off("request", answer);
  await page.setRequestInterception(false);
}

export function listen(browser) {
  const messages = [];
  for (const name of ["beforeRequestSent", "responseStarted", "responseCompleted", "fetchError"])
    browser.connection.on(`network.${name}`, (params) => messages.push({ method: name, params }));
  return messages;
}

// Seconds on the monotonic clock, from milliseconds since 1970.
export const monotonic = (ms) => Number(process.hrtime.bigint()) / 1e9 + (ms - performance.timeOrigin - performance.now()) / 1000;

// As requests.mjs lists them for Chromium.
export function requestsIn(messages) {
  const all = new Map();
  for (const { method, params } of messages) {
    const { request: asked, response, redirectCount, timestamp } = params;
    const [id, at] = [`${asked.request} ${redirectCount}`, monotonic(timestamp)];
    if (method === "beforeRequestSent" && asked.url.startsWith("https://") && !asked.url.includes("//nowhere.invalid"))
      all.set(id, { url: asked.url, method: asked.method, started_at: at, decoded_bytes: 0 });
    const request = all.get(id);
    if (!request || method === "beforeRequestSent") continue;
    if (method !== "responseStarted") request.ended_at = at;
    if (method === "fetchError") {
      request.error = params.errorText.replace("UNKNOWN_HOST", "NAME_NOT_RESOLVED");
      continue;
    }
    request.answered_at ??= at;
    Object.assign(request, {
      status: response.status,
      protocol: response.protocol,
      range: response.headers.find(({ name }) => /^content-range$/i.test(name))?.value.value,
      transfer_bytes: response.bytesReceived,
      decoded_bytes: response.bodySize,
      is_undecoded: true, // it gives 0 for every decoded size
      // One that was only revalidated did reach the network.
      is_cached: response.fromCache && response.status !== 304,
    });
  }
  return [...all.values()];
}
