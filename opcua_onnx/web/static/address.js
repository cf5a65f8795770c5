// The page's own address, which holds all that it has been asked to show, and the requests that it makes.

// Of the list: find, only, page. Of one model: model, range (seconds), until (milliseconds since 1970).
export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const link = (parts) => `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;

export const amend = (parts) => history.replaceState(null, "", link({ ...place(), ...parts }));

// The answer's JSON. What it throws has `status` if the server has answered.
export async function ask(path, query, milliseconds) {
  // By the origin, since fetch refuses a relative address on a page that was opened as user:password@host.
  const address = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(address, { headers: { "X-Requested-With": "page" }, signal: AbortSignal.timeout(milliseconds) });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}
