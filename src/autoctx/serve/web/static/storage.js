/** What outlasts a reload of this tab: unsent input, open sections and the token. */

const held = new Map();

export function stored(key, otherwise = "") {
  try {
    return held.get(key) ?? JSON.parse(sessionStorage.getItem(key)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

export function store(key, value) {
  held.set(key, value);
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    // A browser that refuses storage still keeps it until the reload.
  }
}
