// Requests to the service. The key lives only here: never in the address, nor in the browser's storage.

let authorization = null;

// A request that failed, with a message for the person at the page.
export class ServiceError extends Error {
  name = "ServiceError";
}

// A header holds bytes, so a key with any character in it is sent, and judged by the service.
export function useKey(key) {
  authorization = `Bearer ${Array.from(new TextEncoder().encode(key), (byte) => String.fromCharCode(byte)).join("")}`;
}

// An answer that names a field is worded for programmers. The page's own refusals name none.
function inPlainWords(status, { detail, field }) {
  if (status === 401) return "That is not the key.";
  if (status === 503) return "The service is busy or starting. Try again in a moment.";
  if (status === 413 || (status === 422 && field)) return "The page cannot use that. It may be too long, or its address may be damaged.";
  return status === 422 ? detail : "Something went wrong in the service. Its log says what.";
}

async function ask(path, request) {
  const response = await fetch(path, request).catch(() => {
    throw new ServiceError("The service does not answer. Is it still running?");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  throw Object.assign(new ServiceError(inPlainWords(response.status, answer)), { status: response.status, detail: answer.detail });
}

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json", ...(authorization && { Authorization: authorization }) };
  return ask(`page/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
}
