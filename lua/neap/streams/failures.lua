-- Applies `skip` and `dead_letter` to a single pane.
--
-- Panes are emitted in the call of whichever message moved the watermark. If a bad pane simply raised, that message
-- would meet the policy, and so would each one after it, since the pane would still be there. Instead the pane is
-- noted, and the call asks to be undone and made again at once; the second time, the pane is left out.
local neap = require "neap"
local native = require "neap.native"

local failures = {}

local Retry = getmetatable(neap.retry(0))

---@class neap.streams.Guard
---@field emit fun(pane: neap.Pane, key: any, name: string) # `name` tells the pane from the window's others
---@field finish fun() # after the last pane of a call

---@param run neap.streams.Run
---@param node neap.streams.Node
---@param push neap.streams.Push
---@return neap.streams.Guard
function failures.guard(run, node, push)
  local function emit(pane, key)
    return push(pane, key, pane.end_ms - 1, nil)
  end
  local policy = run.context.job.config:get "task.on.error"
  if policy ~= "skip" and policy ~= "dead_letter" then return { emit = emit, finish = function() end } end

  local report = run:reporter(node, "neap_streams_failed_panes_total")
  local guard = { has_failed = false }

  function guard.emit(pane, key, name)
    local identity = string.pack("s1i8", node.id, pane.end_ms) .. name
    local message = run.failed_panes and run.failed_panes[identity]
    if message then
      report("%s", message)
      native.send_dead_letter(run.collector, "window", node:say(message))
      return
    end
    local from_ms, to_ms = pane.start_ms, pane.end_ms
    local ok, problem = pcall(emit, pane, key)
    if ok then return end
    if getmetatable(problem) == Retry then error(problem, 0) end
    run.failed_panes = run.failed_panes or {}
    run.failed_panes[identity] = ("left out the pane from %d to %d of key %s: %s")
      :format(from_ms, to_ms, native.private(key), native.private_path(problem))
    run:set(guard, "has_failed", true)
  end

  function guard.finish()
    if not guard.has_failed then return end
    error(neap.retry(0, node:say "a pane failed, so the call is made again without it"), 0)
  end

  return guard
end

return failures
