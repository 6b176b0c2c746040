-- What becomes of a message that comes too late for a window, a join or a deduplicate.
local functions = require "neap.streams.functions"

local late = {}

local DEFAULT_OUTPUT = "__late"

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return fun(value: any, key: any, time: integer, headers: neap.streams.Headers, why: string) set_aside
---@return fun(time: integer, why: string) count # one that was in time for part of what it belongs to
function late.open(node, run)
  local report, output = run:reporter(node, "neap_streams_late_messages_total"), node.settings.late
  if output == nil then output = DEFAULT_OUTPUT end
  local fate = output and ("it went to '%s'"):format(output) or "it was dropped, as late = false says"
  local origin = output == DEFAULT_OUTPUT and run.has_several_operators and { name = "__neap.late", value = node.id }

  local function set_aside(value, key, time, headers, why)
    if output then
      run.collector:send(output, key, value, { headers = origin and functions.with_header(headers, origin) or headers })
    end
    report("a message of time %d is late, as %s; %s. See the option grace_ms", time, why, fate)
  end

  local function count(time, why)
    report("a message of time %d is partly late, as %s. See the option grace_ms", time, why)
  end
  return set_aside, count
end

return late
