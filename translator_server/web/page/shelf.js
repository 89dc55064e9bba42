// Keeps translated files in the browser, since the server hands each one out only once.

const KEEP_MS = 24 * 60 * 60 * 1000;
const STORE = "files";

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

// Resolves to the result of the request that `use` makes, or to null if the browser keeps nothing.
async function inStore(use) {
  try {
    const opening = indexedDB.open("translator-server");
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    const database = await settled(opening);
    const transaction = database.transaction(STORE, "readwrite");
    const request = use(transaction.objectStore(STORE));
    database.close();
    await settled(transaction);
    return request.result;
  } catch {
    return null;
  }
}

// A place starts with its time, so that the old ones form one range.
export const newPlace = () => [Date.now(), Math.random()];
export const putOnShelf = async (place, blob) => (await inStore((store) => store.put(blob, place))) !== null;
export const takeFromShelf = (place) => inStore((store) => store.get(place));
export const removeFromShelf = (place) => inStore((store) => store.delete(place));

// A closed tab cannot remove its files.
inStore((store) => store.delete(IDBKeyRange.upperBound([Date.now() - KEEP_MS])));
