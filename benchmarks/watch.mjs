// What a page does wrong from now on: its errors, and its requests for anything but itself.
export function watch(page) {
  const [errors, requests] = [[], []];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("request", (request) => /^(file|data):/.test(request.url()) || requests.push(request.url()));
  return { errors, requests };
}
