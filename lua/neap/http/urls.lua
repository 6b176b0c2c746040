-- Takes a script's URL apart. Its errors quote nothing, since any part of a faulty URL may be a password.
local native = require "neap.native"

local urls = {}

local PORTS = { http = 80, https = 443 }

---@param authority string # with no user
---@param default_port integer
---@return string # "name:port"
local function host_of(authority, default_port)
  local name, rest = authority:match "^(%[[%x:.]+%])(.*)"
  if not name then name, rest = authority:match "^([-0-9A-Za-z._\128-\255]+)(.*)" end
  local port = name and (rest == "" and default_port or tonumber(rest:match "^:(%d+)$" or ""))
  if not port or port < 1 or port > 65535 or #name > 255 then
    error("the URL has no valid host and port; in a password, write / as %2F, ? as %3F and # as %23", 0)
  end
  return name:lower() .. ":" .. port
end

---@param url string
---@param query string # encoded; it goes after the URL's own
---@return string url # with no user, password or fragment, and with no space, control character or byte past ASCII
---@return string host # "name:port"
---@return string? user_info # "user:password", unescaped
function urls.prepare(url, query)
  local scheme, authority, path = url:match "^(%a+)://([^/?#]*)([^#]*)"
  scheme = scheme and scheme:lower()
  if not PORTS[scheme] then error("the URL must start with http:// or https://", 0) end

  local user_info, bare = authority:match "^(.*)@(.*)"
  if user_info then
    user_info = (user_info:find ":" and user_info or user_info .. ":"):gsub("%%%x%x", native.url.decode)
    authority = bare
  end
  local host = host_of(authority, PORTS[scheme])

  path = path:gsub("[\0- \127-\255]+", native.url.encode)
  if not path:find "^/" then path = "/" .. path end
  if (path:match "^[^?]*" .. "/"):find "/%.%.?/" then -- As from a message's id, which no escape makes safe.
    error("the URL's path has a segment '.' or '..', which would name another resource", 0)
  end
  if query ~= "" then
    local separator = not path:find("?", 1, true) and "?" or path:find("[?&]", -1) and "" or "&"
    path = path .. separator .. query
  end
  return scheme .. "://" .. authority .. path, host, user_info
end

return urls
