local fixture = require "spec.waits.fixture"
local script = require "spec.support.script"

local start, distinct, upto = fixture.start, fixture.distinct, fixture.upto
local sent, mentions = script.sent, script.mentions

local ECHO = [[function Task:process(e, collector) collector:send("out", nil, tonumber(get(e.value))) end ]]

local function count_between(times, from_ms, to_ms)
  local count = 0
  for _, time in ipairs(times) do count = count + (time >= from_ms and time < to_ms and 1 or 0) end
  return count
end

describe("a service that is away", function()
  after_each(script.close_all)

  local away
  local function refuse() if away then return nil, "connection refused" end end
  before_each(function() away = true end)

  it("gets one probe at a time from all tasks, with growing pauses, and loses nothing", function()
    local job = start(ECHO, { concurrency = 100, partitions = 3, answer = refuse,
      config = { ["task.on.error"] = "skip" } })
    job:send_all("a", distinct(600))
    job:advance(120000)
    assert.is_true(count_between(job.times, 1, 120000) < 30)
    assert.is_true(count_between(job.times, 100000, 120000) >= 2)

    local status = job:status()
    assert.is_false(status.ready)
    for _, task in ipairs(status.tasks) do
      assert.are.same({ "retrying", "service", "the service at api:80 (connection refused)", 120 },
        { task.state, task.waiting_for.cause, task.waiting_for.detail, task.waiting_for.seconds })
    end

    away = false
    job:advance(11000)
    assert.are.equal(600, #sent(job))
    assert.is_nil(job:status().waiting_for)
  end)

  it("gets the retries in growing numbers once it is back", function()
    local job = start(ECHO, { concurrency = 100, answer = function(_, _, count)
      return count <= 100 and { status = 503, delay_ms = 10 } or nil
    end })
    job:send_all("a", distinct(100))
    job:advance(1000)
    local probe_ms = job.times[101]
    assert.are.equal(1, count_between(job.times, probe_ms, probe_ms + 50))
    assert.is_true(count_between(job.times, probe_ms + 50, probe_ms + 100) <= 3)
    assert.are.same(upto(100), sent(job))
  end)

  it("does not hold up the requests to another", function()
    local job = start([[function Task:process(e, collector)
      neap.http.get("http://" .. e.value); collector:send("out", nil, e.value)
    end]], { partitions = 2, answer = function(_, request) if request.url:find "down" then return refuse() end end })
    job:send("a", nil, "down/", { partition = 0 })
    job:advance(5000)
    job:send("a", nil, "up/", { partition = 1 })
    job:advance(50)
    assert.are.same({ "up/" }, sent(job))
  end)

  it("is probed at once after a reload, and is still a stall", function()
    local job = start(ECHO, { answer = function() return { status = 429, headers = { ["Retry-After"] = "3600" } } end })
    job:send("a", nil, 1)
    job:advance(40000)
    assert(job:reload())
    assert.are.same({ 0, 40000 }, job.times)
    assert.are.equal(40, job:status().waiting_for.seconds)
  end)

  it("cannot be taken for an error by pcall", function()
    local job = start([[function Task:process(e, collector) collector:send("out", nil, (pcall(get, "x"))) end]],
      { answer = refuse })
    job:send("a", nil, 1)
    job:advance(1000)
    away = false
    job:advance(2000)
    assert.are.same({ true }, sent(job))
  end)

  it("lets timers run meanwhile, and checkpoints", function()
    local job = start(ECHO .. [[function Task:window() self.store:put("ticks", (self.store:get "ticks" or 0) + 1) end]],
      { answer = refuse, config = { ["task.window.ms"] = 1000 } })
    job:send("a", nil, 1)
    job:advance(10500)
    job:crash()
    assert.is_true(job:store "s":get "ticks" >= 9)
    assert.are.equal(0, job:checkpoint "a")
  end)

  for name, value in pairs { seconds = "30", ["a date"] = "Thu, 01 Jan 1970 00:00:30 GMT" } do
    it("is left alone for as long as it asks, in " .. name, function()
      local job = start(ECHO, { partitions = 2, answer = function(_, _, count)
        return count == 1 and { status = 429, headers = { ["Retry-After"] = value } } or nil
      end })
      job:send("a", nil, 1, { partition = 0 })
      job:send("a", nil, 2, { partition = 1 })
      job:advance(29999)
      assert.are.equal(1, #job.requests)
      job:advance(101)
      assert.are.equal(2, #sent(job))
    end)
  end
end)

describe("a call whose request has failed", function()
  after_each(script.close_all)

  local TWO = [[function Task:process(e, collector)
    self.store:put("n", (self.store:get "n" or 0) + 1); collector:send("out", nil, get "token")
    get("pay/" .. neap.uuid())
  end]]

  it("is undone, and made again with the replies and the ids that it had", function()
    local job = start(TWO, { answer = function(_, _, count) return count == 2 and { status = 502 } or nil end })
    job:send("a", nil, 1)
    job:advance(1000)
    assert.are.same({ "token", job.requests[2], job.requests[2] }, job.requests)
    assert.are.same({ { "token" }, 1 }, { sent(job), job:store "s":get "n" })
    assert.are.equal(1, job:metric "neap_retries_total")
    assert.are.equal(1, job:metric("neap_http_requests_total", { host = "api:80", status = 502 }))
    mentions(script.log(job), "offset 0", "api:80: it answered 502; trying again in")
  end)

  it("repeats no answered request however long the outage, even one with the time in it", function()
    local job = start([[function Task:process()
      neap.http.post("http://api/pay", { json = neap.now_ms() }); note(neap.now_ms()); neap.http.get "http://crm/"
    end]], { answer = function(_, request) return request.host == "crm" and { status = 502 } or nil end })
    job:send("a", nil, 1)
    job:advance(600000)
    assert.are.equal(1, job:metric("neap_http_requests_total", { host = "api:80" }))
    assert.is_true(table.remove(script.notes(job)) > 580000)
  end)

  for name, statuses in pairs { ["which has expired"] = { 401, 200 }, ["but only once"] = { 401, 401 } } do
    it("asks again for a token from before the outage if it is refused, " .. name, function()
      local answers = { 200, 503, statuses[1], 200, statuses[2] }
      local job = start(TWO, { config = { ["task.on.error"] = "skip" },
        answer = function(_, _, count) return { status = answers[count], json = count } end })
      job:send("a", nil, 1)
      job:advance(1000)
      assert.are.same({ 5, "token" }, { #job.requests, job.requests[4] })
      assert.are.same({ statuses[2] == 200 and 4 or nil }, sent(job))
    end)
  end

  it("gets through a batch that is larger than a minute's quota", function()
    local job = start([[function Task:put(records, collector)
      for _, e in ipairs(records) do collector:send("out", nil, tonumber(get(e.value .. "?ms=1"))) end
    end]], { answer = function(_, _, count)
      return count % 21 == 0 and { status = 429, headers = { ["Retry-After"] = "60" } } or nil
    end })
    job:send_all("a", distinct(50))
    job:advance(121000)
    assert.are.same(upto(50), sent(job))
    assert.are.equal(52, #job.requests)
  end)

  it("gets through a batch in which many do, at the first backoff each time", function()
    local seen = {}
    local job = start([[function Task:put(records, collector)
      for _, e in ipairs(records) do collector:send("out", nil, tonumber(get(e.value .. "?ms=1"))) end
    end]], { answer = function(path)
      seen[path] = (seen[path] or 0) + 1
      return seen[path] == 1 and { status = 503 } or nil
    end })
    job:send_all("a", distinct(50))
    job:advance(50 * 101)
    assert.are.same(upto(50), sent(job))
    assert.are.equal(100, #job.requests)
  end)
end)
