-- Answers a job's requests with the spec's stand-in for its services.
local neap = require "neap"
local check = require "neap.testing.check"

local http = {}

local FIELDS = { status = "integer", headers = "table", body = "string", delay_ms = "integer",
  json = "table string number boolean userdata" }

---@param text string
---@return string
local function unescape(text)
  local is_valid, plain = pcall(neap.url.decode, text, { form = true })
  return is_valid and plain or text
end

---@param text string
---@return table<string, string|string[]>
local function parse_query(text)
  local query = {}
  for parameter in text:gmatch "[^&]+" do
    local name, value = parameter:match "^([^=]*)=?(.*)"
    name, value = unescape(name), unescape(value)
    local values = query[name]
    if type(values) == "table" then
      values[#values + 1] = value
    else
      query[name] = values and { values, value } or value
    end
  end
  return query
end

---@param request table # as the rig gives it
---@return neap.TestRequest
local function describe(request)
  local host, path, query = request.url:match "^%a+://([^/?]*)([^?]*)%??(.*)"
  request.host, request.path, request.query = host, path == "" and "/" or path, parse_query(query)
  local headers = {}
  for _, header in ipairs(request.headers) do
    headers[header.name:lower()] = header.value
  end
  request.headers = headers
  local is_json, value = pcall(neap.json.decode, request.body)
  if is_json then request.json = value end
  return request
end

---@param answer table
---@return string[] # names and values in turn
local function headers_of(answer)
  local map, names, flat = { ["content-type"] = answer.json ~= nil and "application/json" or nil }, {}, {}
  for name, value in pairs(answer.headers or {}) do
    check.type(name, "string", "the name of a header in the stand-in's answer")
    check.type(value, "string integer", ("header '%s' of the stand-in's answer"):format(name))
    map[name:lower()] = type(value) == "number" and ("%d"):format(value) or value
  end
  for name in pairs(map) do
    names[#names + 1] = name
  end
  table.sort(names)
  for index, name in ipairs(names) do
    flat[2 * index - 1], flat[2 * index] = name, map[name]
  end
  return flat
end

---@param rig table
---@param stand_in? fun(request: neap.TestRequest): table?, string?
---@param request table
local function answer_one(rig, stand_in, request)
  if not stand_in then
    check.fail("the job made a request, %s %s, and the spec has no stand-in to answer it: give one, as in "
      .. "testing.start(job, { http = function(request) return { json = {} } end })", request.method, request.url)
  end
  ---@cast stand_in -?
  local answer, reason = stand_in(describe(request))
  if answer == nil and type(reason) == "string" then return rig:answer(0, reason, 0) end
  if type(answer) ~= "table" then
    check.fail("the stand-in must return a table, or nil and a reason, but for %s %s it returned %s", request.method,
      request.url, answer == nil and "nothing" or "a " .. type(answer))
  end
  ---@cast answer table
  for name, value in pairs(answer) do
    check.type(value, check.find(FIELDS, name, "field of the stand-in's answer"), ("the stand-in's %s"):format(name))
  end
  if answer.body and answer.json ~= nil then check.fail "the stand-in's answer has both a body and json" end
  rig:answer(check.range(answer.status or 200, 200, 999, "the stand-in's status"),
    answer.json ~= nil and neap.json.encode(answer.json) or answer.body or "",
    check.range(answer.delay_ms or 0, 0, math.maxinteger, "the stand-in's delay_ms"), table.unpack(headers_of(answer)))
end

---Answers every request that waits. One that the stand-in fails on is refused, so the job can run on.
---@param rig table
---@param stand_in? function
---@return any? problem # the first error
function http.answer_all(rig, stand_in)
  local first
  for request in rig.request, rig do
    local succeeded, problem = pcall(answer_one, rig, stand_in, request)
    if not succeeded then
      first = first or problem or "the stand-in raised an error"
      rig:answer(nil, stand_in and "the spec's stand-in failed" or "the spec has no stand-in", 0)
    end
  end
  return first
end

return http
