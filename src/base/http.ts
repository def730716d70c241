// Importing node:http reads all its exports, and its WebSocket getter then loads undici: 70 ms of every command.
export const http = process.getBuiltinModule('node:http');
export const https = process.getBuiltinModule('node:https');
