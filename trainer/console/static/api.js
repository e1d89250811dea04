// Calls the console's server.

/** Moves the token out of the address. Unlike a cookie, this storage belongs to one port. */
export function takeToken() {
  const [, token] = location.hash.match(/^#token=(.+)/) ?? [];
  if (!token) return;
  localStorage.setItem("token", token);
  history.replaceState(null, "", "#/");
}

export async function call(name, body = {}, signal = undefined) {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${localStorage.getItem("token")}` },
    body: JSON.stringify(body),
    signal,
  }).catch(() => {
    throw new Error("the console does not answer; is it still running?");
  });
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `${name} failed; the console's terminal says why`);
}

/**
 * Wraps `load` so that one runs at a time, and only the newest of those that wait.
 * `load` gets a function that tells whether a newer one is waiting.
 */
export function newestOnly(load) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await load(() => wanted);
      }
    } finally {
      running = false;
    }
  };
}
