-- Applies `skip` and `dead_letter` to a single result.
--
-- Panes and the like are emitted in the call of whichever message moved the watermark. If a bad one simply raised,
-- that message would meet the policy, and so would each one after it, since the pane would still be there. Instead
-- it is noted, and the call asks to be undone and made again at once; the second time, it is left out.
local neap = require "neap"
local native = require "neap.native"

local failures = {}

local Retry = getmetatable(neap.retry(0))

---Calls `fn(time, name, ...)` and gives its result, or nil if it is left out. The time and the name tell it from the
---operator's other results.
---@alias neap.streams.Guard fun(fn: function, time: integer, name: string, ...: any): any

---@param fn function
---@param ... any
---@return any
local function unguarded(fn, ...)
  return fn(...)
end

---@param value any
---@return string?
local function to_text(value)
  if value == nil or type(value) == "string" then return value end
  local ok, text = pcall(neap.json.encode, value)
  return ok and text or nil
end

---@param run neap.streams.Run
---@param node neap.streams.Node
---@param describe fun(time: integer, name: string, ...: any): string, any, any # what it is; its letter's key and value
---@return neap.streams.Guard
function failures.guard(run, node, describe)
  local policy = run.context.job.config:get "task.on.error"
  if policy ~= "skip" and policy ~= "dead_letter" then return unguarded end
  local report = run:reporter(node,
    node.operator == "window" and "neap_streams_failed_panes_total" or "neap_streams_failed_results_total")

  return function(fn, time, name, ...)
    local problem = run.failed and run.failed[string.pack("i4i8", node.index, time) .. name]
    if problem then
      local what, key, value = describe(time, name, ...)
      local message = ("left out %s: %s"):format(what, problem)
      report("%s", message)
      return native.send_dead_letter(run.collector, node.kind, node:say(message), to_text(key), to_text(value))
    end
    local ok, result = pcall(fn, time, name, ...)
    if ok then return result end
    if getmetatable(result) == Retry then error(result, 0) end
    run.failed = run.failed or {}
    run.failed[string.pack("i4i8", node.index, time) .. name] = native.private_path(result)
    run:set(run, "failed_in", node)
  end
end

return failures
