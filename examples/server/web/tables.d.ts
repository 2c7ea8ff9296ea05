// The rows of schema.sql and channels.sql, as the feed gives them.
import type { SyncClient } from "./syncfeed.js";

export type Book = {
  id: string;
  title: string;
  page: number;
  updated_at: string;
  status: "reading" | "finished";
  status_at: string;
};

export type Contact = {
  peer: string;
  name: string;
  last_read_row_id: number;
  marked_unread: boolean;
};

export interface Tables {
  books: Book;
  contacts: Contact;
  messages: { id: number; peer: string; body: string; inbound: boolean };
  channels: { id: string; name: string };
  members: { user_id: string; channel_id: string };
  posts: { id: string; channel_id: string; author: string; body: string; posted_at: string };
}

export interface Device {
  client: SyncClient<Tables>;
  user: string;
  element: HTMLElement;
}
