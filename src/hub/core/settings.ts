/** The operator's settings for one hub process. */
export interface HubSettings {
  dataDir: string;
  /** PostgreSQL, in place of SQLite in the data folder. */
  databaseUrl?: string;
  /** The address that the hub hands out. Without it, the one that the caller used. */
  publicUrl?: string;
  /** The most files and versions that one project may hold. Default ten million. */
  projectEntryLimit?: number;
  /** Internal hosts that webhooks may be sent to. */
  webhookHosts?: string[];
}
