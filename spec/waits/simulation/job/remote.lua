local neap = require "neap"
local plan = require "plan"

local Remote = {}

function Remote:init()
  if plan.init then neap.sleep(3) end
end

function Remote:get(key)
  local reply = neap.http.get("http://one.invalid/rows", { query = { call = key }, timeout_ms = plan.timeout_ms })
  return key ~= "row3" and { sum = reply.json.answer } or nil
end

return Remote
