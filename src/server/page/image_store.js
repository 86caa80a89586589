// The images of messages, as data URLs by their ids. They lie in IndexedDB, since a few would fill the store of the chats.

import { notify } from "./notices.js";

const STORE = "images";
const DATA_URL = /^data:image\/(png|jpeg|webp|gif);base64,[\w+/=]*$/;

/** Those that only this tab has: not yet sent, deleted with a chat that may come back, or refused by the store. */
const unstored = /** @type {Map<string, string>} */ (new Map());
/** @type {Promise<IDBDatabase> | undefined} */
let database;
/** Changes happen in the order in which they were asked for. */
let changes = Promise.resolve();

/**
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest} ask
 */
async function transact(mode, ask) {
  database ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open("moraine", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const transaction = (await database).transaction(STORE, mode);
  const request = ask(transaction.objectStore(STORE));
  await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
  return request.result;
}

/**
 * Holds an image in this tab until `keep` stores it. Anything but an image's data is passed over.
 * @param {string} id
 * @param {unknown} url
 */
export function hold(id, url) {
  if (typeof url === "string" && DATA_URL.test(url)) unstored.set(id, url);
}

/**
 * @param {string} id
 * @returns {Promise<string | undefined>} Nothing if it is lost.
 */
export async function read(id) {
  return unstored.get(id) ?? await transact("readonly", (store) => store.get(id)).catch(() => undefined) ??
    unstored.get(id);
}

/** @param {string[]} ids */
export function keep(ids) {
  changes = changes.then(async () => {
    for (const id of ids.filter((id) => unstored.has(id))) {
      await transact("readwrite", (store) => store.put(unstored.get(id), id));
      unstored.delete(id);
    }
  }).catch(() => {
    notify(
      "images",
      "The browser's storage is full or turned off, so images would be lost with this tab. Export them.",
    );
  });
}

/** Until the tab closes, `keep` undoes this. @param {string[]} ids */
export function forget(ids) {
  changes = changes.then(async () => {
    for (const id of ids) {
      hold(id, await read(id));
      await transact("readwrite", (store) => store.delete(id));
    }
  }).catch(() => {});
}
