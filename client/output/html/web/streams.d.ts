// Every current browser has this, but TypeScript learnt of it only in 5.1.
interface Window {
  DecompressionStream: new (format: "deflate") => ReadableWritablePair<Uint8Array, Uint8Array>;
}
