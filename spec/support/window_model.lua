-- What windows and joins should give, by brute force over lists. A message is { feed, key, time, id }.
local model = {}

-- Calls `visit` with each message and the watermark, which it has moved already.
local function replay(messages, feeds, visit)
  local highest = {}
  local function watermark()
    local lowest = math.huge
    for _, feed in ipairs(feeds) do lowest = math.min(lowest, highest[feed] or -math.huge) end
    return lowest
  end
  for _, message in ipairs(messages) do
    highest[message.feed] = math.max(highest[message.feed] or -math.huge, message.time)
    visit(message, watermark())
  end
end

local function describe(pane)
  table.sort(pane.ids)
  return ("%s %d-%d %s"):format(pane.key, pane.from, pane.to, table.concat(pane.ids, ","))
end

local function add_to_aligned(open, message, closed, spec)
  local taken = false
  for from = message.time - spec.length + 1, message.time do
    if from % spec.step == 0 and from + spec.length > closed then
      local name = message.key .. " " .. from
      open[name] = open[name] or { key = message.key, from = from, to = from + spec.length, ids = {} }
      table.insert(open[name].ids, message.id)
      taken = true
    end
  end
  return taken
end

local function add_to_session(open, message, closed, spec, sent)
  local from, to, inside = message.time, message.time + spec.gap, false
  for _, session in ipairs(sent) do
    if session.key == message.key and from < session.to then return false end
  end
  for _, session in pairs(open) do
    inside = inside or session.key == message.key and session.from <= from and from < session.to
  end
  if to <= closed and not inside then return false end
  local merged = { key = message.key, from = from, to = to, ids = { message.id } }
  for name, session in pairs(open) do
    if session.key == message.key and session.from < to and from < session.to then
      merged.from, merged.to = math.min(merged.from, session.from), math.max(merged.to, session.to)
      table.move(session.ids, 1, #session.ids, #merged.ids + 1, merged.ids)
      open[name] = nil
    end
  end
  open[message.id] = merged
  return true
end

-- `spec` is { length, step, grace } or { gap, grace }. Gives the panes, sorted, and the ids of the late messages.
function model.windows(messages, feeds, spec)
  local open, sent, panes, late = {}, {}, {}, {}
  local function close(watermark)
    for name, pane in pairs(open) do
      if pane.to + spec.grace <= watermark then sent[#sent + 1], open[name] = pane, nil end
    end
  end
  replay(messages, feeds, function(message, watermark)
    local add = spec.gap and add_to_session or add_to_aligned
    close(watermark)
    if not add(open, message, watermark - spec.grace, spec, sent) then late[#late + 1] = message.id end
  end)
  close(math.huge)
  for i, pane in ipairs(sent) do panes[i] = describe(pane) end
  table.sort(panes)
  return panes, late
end

-- Joins the feed "a" to the feed "b". Gives the pairs of ids, sorted.
function model.join(messages, spec)
  local latest, joined = { a = {}, b = {} }, {}
  replay(messages, { "a", "b" }, function(message, watermark)
    if message.time + spec.ttl + spec.grace <= watermark then return end
    local own, other = latest[message.feed][message.key], latest[message.feed == "a" and "b" or "a"][message.key]
    local expiry = math.max(message.time, watermark) + spec.ttl + spec.grace
    latest[message.feed][message.key] = { message = message, expiry = math.max(expiry, own and own.expiry or expiry) }
    if other and other.expiry > watermark and math.abs(other.message.time - message.time) < spec.ttl then
      local ids = { [message.feed] = message.id, [other.message.feed] = other.message.id }
      joined[#joined + 1] = ids.a .. "+" .. ids.b
    end
  end)
  table.sort(joined)
  return joined
end

return model
