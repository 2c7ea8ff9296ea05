// syncfeed.js is the client of clients/js, bundled by scripts/bundle-client.
export * from "../../../clients/js/src/index.js";
