// Requests to the service. The key lives only here: never in the address, nor in the browser's storage.

let authorization = null;

// A header holds bytes, so a key with any character in it is sent, and judged by the service.
export function useKey(key) {
  authorization = `Bearer ${Array.from(new TextEncoder().encode(key), (byte) => String.fromCharCode(byte)).join("")}`;
}

async function ask(path, request) {
  const response = await fetch(path, request).catch(() => {
    throw new Error("The service does not answer. Is it still running?");
  });
  const answer = await response.json().catch(() => ({ detail: `The service answered ${response.status}.` }));
  if (response.ok) return answer;
  const message = response.status === 401 ? "That is not the key." : answer.detail;
  throw Object.assign(new Error(message), { status: response.status });
}

export const health = () => ask("healthz");

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json", ...(authorization && { Authorization: authorization }) };
  return ask(`page/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
}
