// Calls to the server, each with the token.

// adoptToken moves a token out of the address bar. It is stored for this origin, port included, so that a new tab works.
export function adoptToken() {
  const [, token, route] = location.hash.match(/^#token=(\w+)(\/.*)?$/) ?? [];
  if (!token) return false;
  localStorage.setItem("token", token);
  history.replaceState(null, "", route ? `/#${route}` : "/");
  return true;
}

async function call(path, options) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch((cause) => {
    throw new Error("errand does not answer", { cause });
  });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
}

// A little longer than the server takes to give up on its broker.
const queryTimeout = 25_000;

export async function get(path) {
  return (await call(path, { signal: AbortSignal.timeout(queryTimeout) })).json();
}

export async function post(path, body) {
  return (await call(path, { method: "POST", body: JSON.stringify(body) })).json();
}

// stream passes on each line of a JSON Lines response as it arrives.
export async function stream(path, signal, each) {
  const reader = (await call(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) each(JSON.parse(line));
  }
}
