// Has Chromium fetch URLs at once, and passes each body on as the page receives it.
import { closeSync, openSync, writeSync } from "node:fs";
import { job, main, settle } from "./common.mjs";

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

await main(async (browser, page) => {
  const session = await page.createCDPSession();
  const outputs = Object.values(job.outputs).map((path) => openSync(path, "w"));
  session.on("Runtime.bindingCalled", ({ payload }) => {
    const [number, chunk] = payload.split(" ");
    if (chunk === undefined) closeSync(outputs[number]);
    else writeSync(outputs[number], Buffer.from(chunk, "base64"));
  });
  await session.send("Runtime.enable");
  await session.send("Runtime.addBinding", { name: "deliver" });
  await settle(browser, page);
  const { exceptionDetails } = await session.send("Runtime.evaluate", {
    expression: `(${fetchAll})(${JSON.stringify(Object.keys(job.outputs))})`,
    awaitPromise: true,
  });
  if (exceptionDetails) throw new Error(exceptionDetails.text);
});
