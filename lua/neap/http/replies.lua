-- A reply as a script sees it, or as an error tells of it.
local native = require "neap.native"
local requests = require "neap.http.requests"

local replies = {}

local EXCERPT_BYTES = 200
local SHORTEST_SECRET = 4
-- The bodies of these are about credentials, and may repeat them in any encoding.
local ABOUT_CREDENTIALS = { [401] = true, [403] = true, [407] = true }

local ANY_CASE = {
  __index = function(headers, name) return type(name) == "string" and rawget(headers, name:lower()) or nil end,
}

local FIELDS = { status = true, headers = true, body = true, json = true }

---A nil would become a tombstone, so a reply that cannot be what the script expects raises.
---@param reply neap.HttpReply
---@param problem string # the decoder's
---@return string?
local function explain_json(reply, problem)
  local content_type = (reply.headers["content-type"] or ""):lower()
  if reply.status // 100 == 3 and reply.headers.location then
    return ("the reply is a redirect (%d), which is not followed, and has no JSON"):format(reply.status)
  elseif reply.body == "" then
    return nil
  elseif content_type:find "^text/html" then
    return ("the reply (%d) is an HTML page, and not JSON"):format(reply.status)
  elseif content_type:find "^[^;]*[/+]json%f[; \0]" then
    return "the reply is not the JSON that its Content-Type says: " .. problem
  end
end

local JSON_ON_FIRST_USE = {
  __index = function(reply, field)
    if type(field) == "string" and not FIELDS[field] then
      error(("a reply has no field '%s'; did you mean '%s'?"):format(field, native.nearest(field, FIELDS)), 2)
    end
    if field ~= "json" then return nil end
    local is_json, value = requests.try(native.json.decode, reply.body)
    if is_json then
      reply.json = value
      return value
    end
    local problem = explain_json(reply, value)
    if problem then error(problem, 2) end
  end,
}

---@param status integer
---@param list { name: string, value: string }[]
---@param body string
---@return neap.HttpReply
function replies.new(status, list, body)
  local headers = {}
  for _, header in ipairs(list) do
    local earlier = headers[header.name]
    headers[header.name] = earlier and earlier .. ", " .. header.value or header.value
  end
  return setmetatable({ status = status, headers = setmetatable(headers, ANY_CASE), body = body }, JSON_ON_FIRST_USE)
end

---@param request neap.http.Request
---@return string[] # the password, the query's values, the headers', and their last words, as a token has a scheme
local function secrets_of(request)
  local secrets = { request.user_info and request.user_info:match ":(.+)" }
  ---@param text string?
  local function add(text)
    if text and #text >= SHORTEST_SECRET then secrets[#secrets + 1] = text end
  end
  for value in (request.url:match "%?.*" or ""):gmatch "=([^&]*)" do
    add(value)
    add((value:gsub("%%%x%x", native.url.decode)))
  end
  for _, header in ipairs(request.headers) do
    add(header.value)
    add(header.value:match "^.* (.*)")
  end
  return secrets
end

---The start of a body, up to the first secret that a careless server has repeated there.
---@param request neap.http.Request
---@param body string
---@return string
local function excerpt(request, body)
  local size = math.min(#body, EXCERPT_BYTES)
  for _, secret in ipairs(secrets_of(request)) do
    size = (body:sub(1, size + #secret - 1):find(secret, 1, true) or size + 1) - 1
  end
  return body:sub(1, size):gsub("[%s%c]+", " ") .. (size < #body and "..." or "")
end

---@param request neap.http.Request
---@param status integer
---@param body string
---@return string
function replies.explain(request, status, body)
  local text = ("%s gave status %d (to get such a reply, list it in `accept`)")
    :format(requests.describe(request), status)
  if body == "" or ABOUT_CREDENTIALS[status] then return text end
  return text .. ": " .. native.private(excerpt(request, body))
end

return replies
