-- Where time stands for one operator, and for those after it if it holds results back.
local native = require "neap.native"
local analysis = require "neap.streams.analysis"
local letters = require "neap.streams.letters"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

local NONE, ENDED, PATIENCE_MS, min, max = watermark.NONE, watermark.ENDED, watermark.PATIENCE_MS, math.min, math.max
local NO_LIMIT = -(1 << 62) -- Before all times, with room to subtract a bound.

---@class neap.streams.OperatorTime
---@field run neap.streams.Run
---@field node neap.streams.Node
---@field upstream neap.streams.Read
---@field follow function?
---@field alarm fun(time: integer)? # asks for an advance when inputs that follow the clock reach a time
---@field followed integer # how far it has followed others, while its own partitions were silent
---@field followed_mark integer
---@field mark integer # the watermark at the last look
---@field saved { limit: integer, made_up: boolean? } # for an operator with a bound
local OperatorTime = {}
OperatorTime.__index = OperatorTime

---@param run neap.streams.Run
---@param node neap.streams.Node
---@return neap.streams.OperatorTime
function OperatorTime.open(run, node)
  local self = setmetatable({
    run = run,
    node = node,
    upstream = watermark.of(run, node.time_sources),
    follow = node.holds and node.demand.closes and #node.peers > 0 and watermark.follower(run, node) or nil,
    alarm = node.holds and watermark.alarm(run, node, run.POLL_MS) or nil,
    followed = NONE,
    followed_mark = NONE,
    mark = NONE,
  }, OperatorTime)
  if node.settings.bound_ms then
    local saved = run:keep(State.prefix(node.id, letters.LIMIT), {})
    local reached = saved.reached or NONE -- Format 1, in which one wrong clock could put it anywhere.
    local is_plausible = reached ~= NONE and reached <= native.real_ms() + PATIENCE_MS + node.lead_ms
    saved.limit, saved.reached = saved.limit or is_plausible and reached - self:grace_ms() or NO_LIMIT, nil
    self.saved = saved
  end
  return self
end

---Reads the watermark upstream. The operators after this one wait for its results, so while it `has_results` and its
---own partitions are silent, it follows the others that lead there.
---@param has_results boolean
---@return integer highest
---@return integer mark
---@return integer silent_ms
---@return boolean real
---@return integer furthest
function OperatorTime:look(has_results)
  local patience_ms = self.node.settings.idle_ms or PATIENCE_MS
  local highest, mark, silent_ms, real, furthest = self.upstream(patience_ms)
  if self.follow and highest ~= ENDED then
    local others, allowance, are_real = self.follow(highest, silent_ms, real, patience_ms)
    if others and are_real == real and has_results then
      highest, mark = others, max(mark, others - allowance)
      self.run:set(self, "followed", highest)
      self.run:set(self, "followed_mark", mark)
    end
  end
  if self.node.holds and highest ~= ENDED and mark ~= self.mark then self.run:set(self, "mark", mark) end
  return highest, mark, silent_ms, real, furthest
end

---The earliest time that a result can have, with those of the messages that are still to come.
---@param first integer # that of the first result that it holds, or ENDED for none
---@return integer
function OperatorTime:earliest(first)
  return self.mark == NONE and first or min(first, self.mark)
end

---The watermark of its results. While one is to come, only a reader with a shorter idle_ms stops waiting for it.
---@param idle_ms integer
---@param earliest integer # the time of the earliest result to come, or ENDED for none
---@return integer highest
---@return integer mark
---@return integer silent_ms
---@return boolean real
---@return integer furthest
function OperatorTime:read(idle_ms, earliest)
  local highest, mark, silent_ms, real, furthest = self.upstream(idle_ms)
  if earliest == ENDED then return highest, mark, silent_ms, real, furthest end
  return min(max(highest, self.followed), earliest), min(max(mark, self.followed_mark), earliest),
    min(silent_ms, PATIENCE_MS - 1), real, min(max(furthest, self.followed), earliest)
end

---For an operator that awaits a parent, a function that says how far that has surely come. A second of silence ends
---the wait, and so do made-up times, which cannot be compared.
---@return fun(): integer
function OperatorTime:awaited()
  local parent = self.node.awaits
  if not parent then return function() return ENDED end end
  local read, sources = watermark.of(self.run, analysis.time_sources_of(parent)), analysis.sources_of(parent)
  return function()
    local _, mark, silent_ms, real, furthest = read(watermark.PAUSE_MS)
    if silent_ms >= watermark.PAUSE_MS or not real and furthest ~= NONE then return ENDED end
    for _, source in ipairs(sources) do
      if not self.run.parts[source].ended then return mark end
    end
    return ENDED
  end
end

---@return integer
function OperatorTime:grace_ms()
  return self.node.settings.grace_ms or self.node.settings.bound_ms
end

---For an operator with a bound: it no longer waits for messages earlier than this.
---@return integer
function OperatorTime:limit()
  return self.saved.limit
end

---Moves that limit. With no grace_ms it waits for the bound, or for the disorder if that is greater.
---@param has_results boolean
---@return boolean has_ended
---@return integer furthest
function OperatorTime:advance(has_results)
  local run, saved, settings = self.run, self.saved, self.node.settings
  local highest, mark, _, real, furthest = self:look(has_results)
  if saved.made_up and real then
    run:set(saved, "limit", NO_LIMIT)
    run:set(saved, "made_up", nil)
  end
  if highest ~= ENDED and highest ~= NONE then
    if not settings.grace_ms then highest = min(highest, mark + settings.bound_ms) end
    if saved.limit == NO_LIMIT and not real then run:set(saved, "made_up", true) end
    self:raise_limit(highest - self:grace_ms())
  end
  return highest == ENDED, furthest
end

---@param limit integer
function OperatorTime:raise_limit(limit)
  if limit > self.saved.limit then self.run:set(self.saved, "limit", limit) end
end

return OperatorTime
