local neap = require "neap"

local RISKY = 0.8
local MOST_STRIKES = 3

---@class example.Screen: neap.Task
---@field url string
---@field strikes neap.Store # by card
local Screen = {}

---@param context neap.Context
function Screen:init(context)
  self.url = context.job.config:get "app.scorer.url"
  self.strikes = context.task:store "strikes"
end

---Payments are keyed by card, so one card's never overlap, and each sees the strikes of those before it.
---@param envelope neap.Envelope
---@param collector neap.Collector
function Screen:process(envelope, collector)
  local card, payment = envelope.key, envelope.value
  if payment == nil then return end -- A tombstone.

  local strikes = self.strikes:get(card) or 0
  if strikes >= MOST_STRIKES then
    return collector:send("decisions", card, { payment = payment.id, verdict = "blocked" })
  end

  local reply = neap.http.post(self.url, {
    json = { card = card, cents = payment.cents, strikes = strikes },
    headers = { ["Idempotency-Key"] = payment.id }, -- A retry or a crash repeats the request.
    timeout_ms = 2000,
  })
  local is_risky = reply.json.risk >= RISKY
  if is_risky then self.strikes:put(card, strikes + 1) end
  collector:send("decisions", card, { payment = payment.id, verdict = is_risky and "declined" or "approved" })
end

return Screen
