// The page's data, as page.py wrote it.

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function unpackArray(blocks, [offset, count, width]) {
  const bytes = new Uint8Array(count * width);
  let byte = 0;
  for (let plane = 0; plane < width; plane++) {
    for (let at = 0; at < count; at++) {
      bytes[at * width + plane] = byte = (byte + blocks[offset++]) & 255;
    }
  }
  return new (width === 8 ? Float64Array : Int32Array)(bytes.buffer);
}

async function unpack(base64) {
  const bytes = await inflate(base64);
  const lineEnd = bytes.indexOf(10);
  const blocks = bytes.subarray(lineEnd + 1);
  const revive = (_, value) => (value?.$array ? unpackArray(blocks, value.$array) : value);
  return JSON.parse(new TextDecoder().decode(bytes.subarray(0, lineEnd)), revive);
}

export const data = await unpack(document.getElementById("data").textContent);
