// Plays a video with dash.js or hls.js, and leaves what happened in result.json.
import { dirname, join } from "node:path";
import { blankFor, checkpoint, job, main, save, settle } from "./common.mjs";
import { listen, requestsIn } from "./requests.mjs";

const LIBRARIES = {
  dash: "dashjs/dist/modern/umd/dash.mediaplayer.min.js",
  hls: "hls.js/dist/hls.min.js",
};

// Runs in the page. Times are seconds since the player was given the manifest.
function play({ url, player, abr, buffer_s, length_s, wall_s }) {
  const RETRIES = 100_000; // an outage is to be a stall, however long it lasts
  const RETRY_MS = 250;
  // Small, but not hidden: Chromium lets a hidden video's clock run on when its buffer is empty.
  const video = Object.assign(document.createElement("video"), { muted: true, width: 32 });
  document.body.append(video);
  const began = performance.now();
  const since = (at = performance.now()) => (at - began) / 1000;
  const [samples, segments] = [[], []];

  const dash = (fail) => {
    const { MediaPlayer } = globalThis.dashjs;
    const instance = MediaPlayer().create();
    const both = (value) => ({ MediaSegment: value, InitializationSegment: value });
    const streaming = {
      lastBitrateCachingInfo: { enabled: false },
      retryAttempts: both(RETRIES),
      retryIntervals: both(RETRY_MS),
      abr: {
        rules: { throughputRule: { active: abr !== "bola" }, bolaRule: { active: abr !== "throughput" } },
      },
    };
    const targets = ["bufferTimeDefault", "bufferTimeAtTopQuality", "bufferTimeAtTopQualityLongForm"];
    if (buffer_s) streaming.buffer = Object.fromEntries(targets.map((name) => [name, buffer_s]));
    instance.updateSettings({ streaming });
    instance.on(MediaPlayer.events.ERROR, ({ error }) => fail(error.message ?? error));
    instance.on(MediaPlayer.events.FRAGMENT_LOADING_COMPLETED, ({ request, response, error }) => {
      if (error || request.type !== "MediaSegment" || request.mediaType !== "video") return;
      segments.push({
        media_s: request.startTime,
        length_s: request.duration,
        bitrate_mbit: request.representation.bandwidth / 1e6,
        bytes: response.byteLength,
        asked_s: since(request.startDate - performance.timeOrigin),
        ended_s: since(),
      });
    });
    instance.initialize(video, url, true);
  };

  const hls = (fail) => {
    const { Hls } = globalThis;
    const retry = { maxNumRetry: RETRIES, retryDelayMs: RETRY_MS, maxRetryDelayMs: RETRY_MS };
    const patient = (policy) => ({ default: { ...policy.default, errorRetry: retry, timeoutRetry: retry } });
    const instance = new Hls({
      fragLoadPolicy: patient(Hls.DefaultConfig.fragLoadPolicy),
      playlistLoadPolicy: patient(Hls.DefaultConfig.playlistLoadPolicy),
      ...(buffer_s && { maxBufferLength: buffer_s, maxMaxBufferLength: buffer_s }),
    });
    instance.on(Hls.Events.ERROR, (_, { fatal, details, error }) => {
      if (fatal) fail(`${details}: ${error?.message}`);
    });
    instance.on(Hls.Events.FRAG_BUFFERED, (_, { frag }) => {
      if (frag.type !== "main" || frag.sn === "initSegment") return;
      const level = instance.levels[frag.level];
      segments.push({
        media_s: frag.start,
        length_s: frag.duration,
        bitrate_mbit: level.bitrate / 1e6,
        bytes: frag.stats.total,
        asked_s: since(frag.stats.loading.start),
        ended_s: since(frag.stats.loading.end),
      });
    });
    instance.loadSource(url);
    instance.attachMedia(video);
    video.play().catch(() => {});
  };

  const ahead = () => {
    const { buffered, currentTime } = video;
    let end = currentTime;
    for (let at = 0; at < buffered.length; at++)
      if (buffered.start(at) <= end + 0.15) end = Math.max(end, buffered.end(at));
    return end - currentTime;
  };

  return new Promise((resolve) => {
    const finish = (error) => resolve({ samples, segments, error });
    setInterval(() => {
      // Only what has really been shown counts; a player may also seek over a gap.
      const position = video.played.length ? video.currentTime : 0;
      samples.push([since(), position, ahead()]);
      if (video.ended || position >= length_s || since() >= (wall_s ?? Infinity)) finish();
    }, 100);
    video.addEventListener("error", () => finish(video.error.message));
    ({ dash, hls })[player](finish);
  });
}

await main(async (browser, page) => {
  // The page is blank and the player comes from the disk, so the manifest is the first request.
  await blankFor(page, job.url);
  await page.setViewport({ width: 64, height: 64 });
  await page.addScriptTag({ path: join(dirname(job.modules), "../node_modules", LIBRARIES[job.player]) });
  await settle(browser, page);
  const messages = listen(page);
  checkpoint();
  const { error, ...played } = await page.evaluate(play, job);
  if (error) throw new Error(`${job.player}.js: ${error}`);
  checkpoint();
  const chunks = messages
    .filter(({ method }) => method === "Network.dataReceived")
    .map(({ params }) => [params.timestamp, params.dataLength]);
  save("result.json", { ...played, chunks, requests: requestsIn(messages) });
});
