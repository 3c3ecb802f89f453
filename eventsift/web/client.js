// Requests to the server. URLs are relative, so that they carry the page's token.

// A browser opens six connections to a host, and labels must never wait for one.
const MAX_THUMBNAIL_REQUESTS = 3;

export class ConnectionError extends Error {}

export async function request(url, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, options).catch(() => null);
  if (!response || response.status === 403) {
    throw new ConnectionError("The server has stopped. Run `eventsift serve` again, and open the URL that it prints.");
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `The server failed with status ${response.status}.` }));
  throw new Error(error);
}

export async function callApi(name, body) {
  return (await request(`api/${name}`, body)).json();
}

export const toMoment = ({ video, interval }) => ({ video, interval });

// Returns a function that loads the thumbnails of the items that `listItems` gives, first ones first.
export function createThumbnailLoader(listItems, onLoad) {
  const loading = new Set();
  return function loadThumbnails() {
    const items = listItems().filter((item) => !item.thumbnails && !loading.has(item));
    for (const item of items.slice(0, MAX_THUMBNAIL_REQUESTS - loading.size)) {
      loading.add(item);
      callApi("thumbnails", { video: item.video, times: item.thumbnail_times })
        .catch((error) => Object.assign(item, { error: error.message }) && [])
        .then((thumbnails) => {
          loading.delete(item);
          onLoad(Object.assign(item, { thumbnails }));
          loadThumbnails();
        });
    }
  };
}
