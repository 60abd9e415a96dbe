/** A random UUID. `crypto.randomUUID` is missing from pages served over plain HTTP. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(15));
  const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return hex.replace(/(.{8})(.{4})(.{3})(.{3})/, "$1-$2-4$3-a$4-");
}
