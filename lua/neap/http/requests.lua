-- From what a script asks for to what is sent. An error here has no place, and quotes no URL and no header's value.
local native = require "neap.native"
local checks = require "neap.streams.checks"
local urls = require "neap.http.urls"

---@class neap.http.Request
---@field method string
---@field url string # with no user or password
---@field host string # "name:port"
---@field user_info string? # "user:password"
---@field headers { name: string, value: string }[] # sorted
---@field body string?
---@field timeout_ms integer
---@field retries integer[]|false
---@field accepted table<integer, true> # the statuses from 400 that do not raise
---@field tls neap.HttpTls?

local requests = {}

local DEFAULT_TIMEOUT_MS = 10000
local LONGEST_TIMEOUT_MS = 24 * 60 * 60 * 1000
local RETRIED = { 429, 502, 503, 504 }
local TOKEN = "^[-0-9A-Za-z!#$%%&'*+.^_`|~]+$"
local NONE = {}

local OPTIONS = { headers = "table", query = "table", body = "string", json = "any", timeout_ms = "number",
  retry = "boolean", accept = "table", tls = "table" }
local REQUEST_OPTIONS = { method = "string", url = "string" }
for name, kind in pairs(OPTIONS) do
  REQUEST_OPTIONS[name] = kind
end
local TLS_OPTIONS = { ca_file = "string", certificate_file = "string", key_file = "string", key_password = "string" }
-- What other clients' users write.
local HINTS = { params = "did you mean 'query'?", data = "did you mean 'body' or 'json'?",
  ["tls.verify"] = "certificates are always verified, so name your CA in tls.ca_file" }

---@param format string
---@param ... any
local function fail(format, ...)
  error(format:format(...), 0)
end

---Like pcall for one result, but a lack of memory stays one: a task then runs fewer calls at once.
---@param action function
---@param ... any
---@return boolean succeeded
---@return any result
function requests.try(action, ...)
  local succeeded, result = pcall(action, ...)
  if not succeeded and result == "not enough memory" then error(result, 0) end
  return succeeded, result
end

---@param options table
---@param known table<string, string>
---@param prefix string
local function check_options(options, known, prefix)
  for name, value in pairs(options) do
    local kind = known[name]
    if not kind and HINTS[prefix .. tostring(name)] then
      fail("unknown option '%s%s'; %s", prefix, name, HINTS[prefix .. name])
    elseif not kind then
      fail("unknown option '%s%s'; did you mean '%s%s'?", prefix, tostring(name), prefix,
        native.nearest(tostring(name), known))
    elseif kind ~= "any" and type(value) ~= kind then
      fail("%s%s must be a %s, not a %s%s", prefix, name, kind, type(value),
        name == "body" and "; to send it as JSON, use json" or "")
    end
  end
end

---@param map table
---@param what string
---@return string[]
local function sorted_names(map, what)
  local names = {}
  for name in pairs(map) do
    if type(name) ~= "string" then fail("%s must map names to values, but has a %s as a name", what, type(name)) end
    names[#names + 1] = name
  end
  table.sort(names)
  return names
end

---@param value any
---@return boolean
local function is_list(value)
  if type(value) ~= "table" then return false end
  local count = 0
  for _ in pairs(value) do
    count = count + 1
    if value[count] == nil then return false end
  end
  return true
end

---@param value any
---@param what string
---@param name string
---@return string
local function text_of(value, what, name)
  local kind = type(value)
  if kind == "string" then return value end
  if kind == "number" then value = math.tointeger(value) or value end
  -- JSON has all of a float's digits, which tostring has not. Decimals are the only userdata with a number's text.
  if kind == "number" or kind == "boolean" or kind == "userdata" and value ~= native.json.null then
    local is_plain, text = requests.try(native.json.encode, value)
    if is_plain then return text end
  end
  error(("%s %s must be a string, a finite number or a boolean, not %s")
    :format(what, checks.show(name), value == native.json.null and "null" or checks.show(value)), 0)
end

---@param query table
---@return string
local function encode_query(query)
  local parts = {}
  for _, name in ipairs(sorted_names(query, "query")) do
    local values = query[name]
    for _, value in ipairs(is_list(values) and values or { values }) do
      parts[#parts + 1] = native.url.encode(name) .. "=" .. native.url.encode(text_of(value, "query parameter", name))
    end
  end
  return table.concat(parts, "&")
end

---As RFC 9110 has it, a line break becomes spaces. So does any other control character but a tab.
---@param text string
---@return string
local function as_one_line(text)
  return (text:gsub("[\0-\8\10-\31\127]", " "):match "[^ \t].*" or ""):match "^.*[^ \t]" or ""
end

---@param given table
---@param defaults table<string, string?> # by lower-case name
---@return { name: string, value: string }[]
local function list_headers(given, defaults)
  local headers, seen = {}, {}
  for _, name in ipairs(sorted_names(given, "headers")) do
    local lower = name:lower()
    if not name:find(TOKEN) then fail "a header's name must be a word, with no space, colon or control character" end
    if seen[lower] then fail("header '%s' is given twice, also as '%s'", name, seen[lower]) end
    if lower == "content-length" or lower == "transfer-encoding" then
      fail("header '%s' follows from the body, and cannot be given", name)
    end
    seen[lower] = name
    headers[#headers + 1] = { name = name, value = as_one_line(text_of(given[name], "header", name)) }
  end
  for _, name in ipairs { "authorization", "content-type" } do
    if defaults[name] and not seen[name] then headers[#headers + 1] = { name = name, value = defaults[name] } end
  end
  return headers
end

---@param options table
---@return string?
local function body_of(options)
  if options.json == nil then return options.body end
  if options.body then fail "give either body or json, not both" end
  local is_plain, text = requests.try(native.json.encode, options.json)
  if not is_plain then fail("json: %s", native.private_path(text)) end
  return text
end

---@param options table
---@return integer[]|false retries
---@return table<integer, true> accepted
local function plan_statuses(options)
  if not options.accept and options.retry ~= false then return RETRIED, NONE end
  local retries, accepted = {}, {}
  for index, status in pairs(options.accept or NONE) do
    if math.type(index) ~= "integer" or not math.type(status) or status % 1 ~= 0 or status < 100 or status > 999 then
      fail "accept must be a list of statuses, as in { 404, 409 }"
    end
    accepted[status] = true
  end
  for _, status in ipairs(RETRIED) do
    if options.retry == false then accepted[status] = true end
    if not accepted[status] then retries[#retries + 1] = status end
  end
  return options.retry ~= false and retries, accepted
end

---@param options table
---@return integer
local function timeout_of(options)
  local ms = options.timeout_ms or DEFAULT_TIMEOUT_MS
  if ms > 0 and ms <= LONGEST_TIMEOUT_MS then return math.ceil(ms) end
  error(("timeout_ms must be more than 0 and at most %d, not %s"):format(LONGEST_TIMEOUT_MS, ms), 0)
end

---@param method string? # nil if the options have it, and the URL
---@param url any
---@param options any
---@return neap.http.Request
function requests.build(method, url, options)
  if method and options == nil then options = NONE end
  if type(options) ~= "table" then fail("the options must be a table, but are of type %s", type(options)) end
  check_options(options, method and OPTIONS or REQUEST_OPTIONS, "")
  check_options(options.tls or NONE, TLS_OPTIONS, "tls.")
  if not method then
    method, url = (options.method or "GET"):upper(), options.url
    if not method:find(TOKEN) then fail("%s is no method", checks.show_private(options.method)) end
  end
  if type(url) ~= "string" then fail("the URL must be a string, but is of type %s", type(url)) end

  local target, host, user_info = urls.prepare(url, options.query and encode_query(options.query) or "")
  local body = body_of(options)
  if body and method == "HEAD" then fail "a HEAD request cannot have a body" end
  local retries, accepted = plan_statuses(options)
  return {
    method = method, url = target, host = host, user_info = user_info, body = body,
    headers = list_headers(options.headers or NONE, {
      authorization = user_info and "Basic " .. native.base64.encode(user_info),
      ["content-type"] = options.json ~= nil and "application/json" or nil,
    }),
    timeout_ms = timeout_of(options), retries = retries, accepted = accepted, tls = options.tls,
  }
end

---Names a request in an error. Its query is left out, since keys to services are often there.
---@param request neap.http.Request
---@return string
function requests.describe(request)
  local origin, path = request.url:match "^(%a+://[^/]*)([^?]*)"
  if #path > 100 then path = path:sub(1, 100) .. "..." end
  return ("%s %s%s"):format(request.method, origin, path == "/" and path or native.private(path))
end

return requests
