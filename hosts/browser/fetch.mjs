// Has a browser fetch URLs at once, and passes each body on as the page receives it.
import { closeSync, openSync, writeSync } from "node:fs";
import { blankFor, job, main, settle } from "./common.mjs";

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

// Puppeteer's own exposeFunction would answer each message, and double the browser's work.
async function expose(browser, page, deliver) {
  if (job.firefox) {
    browser.connection.on("script.message", ({ data }) => deliver(data.value));
    await browser.connection.send("script.callFunction", {
      functionDeclaration: "(send) => { globalThis.deliver = send; }",
      arguments: [{ type: "channel", value: { channel: "bodies" } }],
      target: { context: page.mainFrame()._id },
      awaitPromise: false,
    });
    return;
  }
  const session = await page.createCDPSession();
  session.on("Runtime.bindingCalled", ({ payload }) => deliver(payload));
  await session.send("Runtime.enable");
  await session.send("Runtime.addBinding", { name: "deliver" });
}

await main(async (browser, page) => {
  const urls = Object.keys(job.outputs);
  const outputs = Object.values(job.outputs).map((path) => openSync(path, "w"));
  let [open, resolve] = [outputs.length];
  const ended = new Promise((given) => (resolve = given));
  await blankFor(page, urls[0]);
  await expose(browser, page, (message) => {
    const [number, chunk] = message.split(" ");
    if (chunk !== undefined) return writeSync(outputs[number], Buffer.from(chunk, "base64"));
    closeSync(outputs[number]);
    if (!--open) resolve();
  });
  await settle(browser, page);
  await page.evaluate(fetchAll, urls);
  await ended;
});
