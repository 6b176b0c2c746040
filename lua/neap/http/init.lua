-- neap.http: requests that suspend the call, and not the container. meta/http.lua describes it.
local neap = require "neap"
local native = require "neap.native"
local replies = require "neap.http.replies"
local requests = require "neap.http.requests"

local http = {}

---Each function of this module ends with a tail call of this one, so level 2 is the script.
---@param name string
---@param method string?
---@param url any
---@param options any
---@return neap.HttpReply?
---@return string? reason
local function perform(name, method, url, options)
  if (url or options) == neap.http then
    error(("neap.http.%s: call it with '.', not ':'"):format(name), 2)
  end
  local is_valid, request = requests.try(requests.build, method, url, options)
  if not is_valid then error(native.disclose(("neap.http.%s: %s"):format(name, request)), 2) end

  local status, headers, body = native.fetch(request.host, request.method, request.url, request.headers, request.body,
    request.timeout_ms, request.retries, request.tls)
  if not status then
    local reason, is_refused = headers, body
    if is_refused then error(native.disclose(("%s failed: %s"):format(requests.describe(request), reason)), 2) end
    return nil, reason
  end
  if status >= 400 and not request.accepted[status] then
    error(native.disclose(replies.explain(request, status, body)), 2)
  end
  return (replies.new(status, headers, body))
end

function http.get(url, options) return perform("get", "GET", url, options) end
function http.post(url, options) return perform("post", "POST", url, options) end
function http.request(options) return perform("request", nil, nil, options) end

return http
