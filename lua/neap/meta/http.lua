---@meta

---Paths are from the working directory. The server's certificate is always verified.
---@class neap.HttpTls
---@field ca_file? string # PEM, in place of the machine's authorities
---@field certificate_file? string # PEM, for a server that asks who the client is
---@field key_file? string # unless the key is in the certificate's file
---@field key_password? string

---@alias neap.HttpValue string|number|boolean|neap.Decimal

---@class neap.HttpOptions
---@field headers? table<string, neap.HttpValue> # a line break in a value becomes spaces
---@field query? table<string, neap.HttpValue|neap.HttpValue[]> # escaped and sorted; a list repeats its parameter
---@field body? string
---@field json? any # in place of the body, as application/json
---@field timeout_ms? number # for the whole request; default 10,000
---@field retry? boolean # false gives a failure, or a 429, 502, 503 or 504, to the script
---@field accept? integer[] # statuses from 400 that are given to the script
---@field tls? neap.HttpTls

---@class neap.HttpRequestOptions: neap.HttpOptions
---@field url string
---@field method? string # default "GET"

---@class neap.HttpReply
---@field status integer
---@field headers table<string, string> # by name in any case; repeats are joined with ", "
---@field body string
---@field json any # decoded on first use; nil if the body is not JSON, which raises if the Content-Type says it is

---Requests that suspend the call, and not the container. No connection, a time-out, 429, 502, 503 and 504 make the call
---retry, and any other status from 400 raises. Redirects are not followed.
---@class neap.Http
local http = {}

---@param url string
---@param options? neap.HttpOptions
---@return neap.HttpReply reply # nil only with `retry = false`
---@return string? reason
function http.get(url, options) end

---@param url string
---@param options? neap.HttpOptions
---@return neap.HttpReply reply # nil only with `retry = false`
---@return string? reason
function http.post(url, options) end

---@param options neap.HttpRequestOptions
---@return neap.HttpReply reply # nil only with `retry = false`
---@return string? reason
function http.request(options) end
