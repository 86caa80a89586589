// Images that go with a message.

import { newId } from "./conversation.js";
import { element } from "./dom.js";
import * as imageStore from "./image_store.js";

/** @import { Picture } from "./conversation.js" */

/** A larger file is scaled down, since each request carries all the images of its chat. */
const MOST_BYTES = 4 * 1024 * 1024;
const SCALED_SIDE = 2560;
/** Of the images in one request, in base64. The server takes bodies of 32 MiB. */
const MOST_SENT = 24 * 1024 * 1024;

/** @param {File} file */
export const isImage = ({ type }) => /^image\/(png|jpeg|webp|gif)$/.test(type);

/** @param {ImageBitmap} bitmap */
function scaledDown(bitmap) {
  const scale = Math.min(1, SCALED_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = new OffscreenCanvas(width, height);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" }).fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0, width, height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
}

/** @param {Blob} blob */
function dataUrlOf(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    Object.assign(reader, { onload: () => resolve(reader.result), onerror: reject }).readAsDataURL(blob);
  });
}

/**
 * Throws if the browser cannot decode the file.
 * @param {File} file
 * @returns {Promise<Picture>}
 */
export async function readImage(file) {
  const bitmap = await createImageBitmap(file);
  const blob = file.size > MOST_BYTES ? await scaledDown(bitmap) : file;
  bitmap.close();
  const id = newId();
  imageStore.hold(id, await dataUrlOf(blob));
  return { id, name: file.name, bytes: blob.size };
}

/** Its name stands in for an image that is lost. @param {Picture} picture */
export function imageView({ id, name }) {
  const node = element("img", { class: "picture", alt: name, title: name });
  imageStore.read(id).then((url) => url && node.setAttribute("src", url));
  return node;
}

/**
 * Each message's images as parts of its content. The oldest give way to notes once a request has no room for them.
 * @param {Picture[][]} pictures
 */
export async function imageParts(pictures) {
  let room = MOST_SENT;
  const parts = new Map();
  for (const picture of pictures.flat().reverse()) {
    const url = room > 0 ? await imageStore.read(picture.id) : undefined;
    room -= url?.length ?? 0;
    const note = { type: "text", text: `[The image ${picture.name} was left out here.]` };
    parts.set(picture, url && room >= 0 ? { type: "image_url", image_url: { url } } : note);
  }
  return pictures.map((own) => own.map((picture) => parts.get(picture)));
}

/** Whether one message has room for these. @param {Picture[]} pictures */
export const fitOneRequest = (pictures) => pictures.reduce((total, { bytes }) => total + 1.34 * bytes, 0) < MOST_SENT;
