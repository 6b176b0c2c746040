-- Two jobs that between them store every format in docs/formats.md, and what they must give. They are written as for
-- the release, and stay so. Both read `jobs.events`, and send lines of text.
local model = require "spec.streams.model.model"

local jobs = { events = {} }

local START_MS, STEP_MS, COUNT = 1700000000000, 7, 600

-- One name is so long that operators hash it, and some events have none. A user's events keep to one partition.
local USERS = { "ann", "bob", "cho", "dee", "eve", "fay", ("long"):rep(150), false }
local seed = 1
for id = 1, COUNT do
  seed = (seed * 1103515245 + 12345) % (1 << 31)
  local number = (seed >> 16) % #USERS + 1
  jobs.events[id] = { id = id, time = START_MS + id * STEP_MS, user = USERS[number] or nil, partition = number % 2 }
end

-- Stores and durable timers. Until $LAST_RUN, a timer that fires sets itself again, and so is there for the next run.
jobs.task = {
  descriptor = {
    task = [[
      local neap = require "neap"
      local Task = {}
      function Task:init(context)
        self.scheduler, self.stores = context.task.scheduler, {}
        for _, name in ipairs { "totals", "events", "recent" } do self.stores[name] = context.task:store(name) end
        if os.getenv "LAST_RUN" then self.scheduler:delete "50" end
      end
      function Task:process(envelope, collector)
        local event, stores = envelope.value, self.stores
        local user = (event.user or "nobody"):sub(1, 6)
        local total = stores.totals:get(user) or { sum = 0 }
        total.sum = total.sum + event.id
        stores.totals:put(user, total)
        collector:send("output", nil, ("sum %s %d"):format(user, total.sum))
        stores.events:put(300 - event.id, { user = user })
        if stores.recent:get(user) and event.id % 3 == 0 then stores.events:delete(300 - stores.recent:get(user)) end
        stores.recent:put(user, event.id)
        stores.recent:put("at " .. event.id, event.time)
        if event.id % 50 == 0 then self.scheduler:schedule(tostring(event.id), 0) end
        if event.id % 70 == 0 then self.scheduler:schedule("next year " .. event.id, neap.now_ms() + 365 * 86400000) end
      end
      function Task:on_timer(key, collector)
        if os.getenv "LAST_RUN" then return collector:send("output", nil, "timer " .. key) end
        self.scheduler:schedule(key, neap.now_ms() + 20)
      end
      function Task:on_end_of_stream(collector)
        for name, store in pairs(self.stores) do
          for key, value in store:all() do
            collector:send("output", nil, ("%s %s %s"):format(name, key, neap.json.encode(value)))
          end
        end
      end
      return Task]],
    outputs = { output = { value = "string" } },
    stores = { totals = {}, events = { key = "integer", value = "json" }, recent = { ttl_ms = 86400000 } },
  },
  TIMER_MS = 20,
}

function jobs.task.expected()
  local lines, sums, kept, latest = {}, {}, {}, {}
  local function add(...) lines[#lines + 1] = string.format(...) end
  for id, event in ipairs(jobs.events) do
    local user = (event.user or "nobody"):sub(1, 6)
    sums[user], kept[id] = (sums[user] or 0) + id, user
    if latest[user] and id % 3 == 0 then kept[latest[user]] = nil end
    latest[user] = id
    add("sum %s %d", user, sums[user])
    add("recent at %d %d", id, event.time)
    if id % 50 == 0 and id ~= 50 then add("timer %d", id) end
  end
  for user, sum in pairs(sums) do add('totals %s {"sum":%d}', user, sum) end
  for id, user in pairs(kept) do add('events %d {"user":"%s"}', 300 - id, user) end
  for user, id in pairs(latest) do add("recent %s %d", user, id) end
  return lines
end

-- Windows and a join, with every kind of key. The partition_by that $GATE names is read only up to the 250th event's
-- time, so that records are left unread in it. Those of "results" have notes with their times.
jobs.graph = {
  descriptor = {
    streams = [[
      local neap = require "neap"
      local function repartition(stream, id, key_of, options)
        return stream:partition_by(id, key_of, options):filter(function(_, _, meta)
          if os.getenv "GATE" == id and meta.timestamp >= 1700000000000 + 250 * 7 then error(neap.retry(50)) end
          return true
        end)
      end
      local function panes(stream, id, spec)
        return stream:window(id, spec)
          :aggregate(function() return {} end, function(ids, event) ids[#ids + 1] = event.id return ids end,
            function(ids, more) return table.move(more, 1, #more, #ids + 1, ids) end)
          :map(function(pane, key)
            table.sort(pane.value)
            return { id = id, text = ("%s %d-%d %s"):format(type(key) == "table" and key[1] or key or "nobody",
              pane.start_ms, pane.end_ms, table.concat(pane.value, ",")) }
          end)
      end
      return function(graph)
        local events = graph:input("input", { timestamp = function(event) return event.time end })
        local by_user = repartition(events, "by-user", function(event) return event.user end)
        local by_list = repartition(events, "by-list", function(event) return { event.user or "nobody" } end,
          { key = "json", value = "msgpack" })
        local by_pair = repartition(events, "by-pair", function(event) return event.id - event.id % 2 * 101 end,
          { key = "integer" })
        local joined = by_pair:filter(function(event) return event.id % 2 == 0 end)
          :join("pairs", by_pair:filter(function(event) return event.id % 2 == 1 end),
            function(left, right) return { id = "pair", text = left.id .. "+" .. right.id } end, { ttl_ms = 1000 })
        local results = joined:merge(panes(by_user, "tumbling", neap.tumbling(500)),
          panes(by_user, "session", neap.session(100)), panes(by_list, "hopping", neap.hopping(900, 300)))
        repartition(results, "results", function(result) return result.id end)
          :map(function(result, _, meta) return ("%s %s at %d"):format(result.id, result.text, meta.timestamp) end)
          :send_to "output"
      end]],
    outputs = { output = { value = "string" } },
  },
}

local WINDOWS = [[
  local neap = require "neap"
  return function(graph)
    local specs = { tumbling = neap.tumbling(500), hopping = neap.hopping(900, 300), session = neap.session(100) }
    for id, spec in pairs(specs) do
      graph:input "input":window(id, spec)
        :aggregate(function() return {} end, function(ids, event) ids[#ids + 1] = event.id return ids end):send_to(id)
    end
  end]]

function jobs.graph.expected()
  local lines, windows = {}, model.start(WINDOWS, 1)
  for id, event in ipairs(jobs.events) do
    local key = event.user or "nobody"
    windows.read { stream = "input", partition = 0, key = key, value = event, timestamp = event.time }
    if id % 2 == 1 and id > 101 then lines[#lines + 1] = ("pair %d+%d at %d"):format(id - 101, id, event.time) end
  end
  windows.finish()
  for _, record in ipairs(windows.sent) do
    local pane = record.value
    table.sort(pane.value)
    lines[#lines + 1] = ("%s %s %d-%d %s at %d"):format(record.output, record.key, pane.start_ms, pane.end_ms,
      table.concat(pane.value, ","), record.timestamp)
  end
  return lines
end

return jobs
