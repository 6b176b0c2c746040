local command = require "spec.support.command"
local endpoint = require "spec.admin.endpoint"
local neap = require "neap"

-- Blocks inside a call until the spec makes the file "go".
local BLOCK = [[
  io.stderr:write "blocked\n"
  repeat require("socket").sleep(0.01) until io.open "go"
]]

describe("--admin", function()
  after_each(command.clean_up)

  it("tells what a running job has done", function()
    local job = endpoint.start(endpoint.ECHO):wait_until_ready()
    for n = 1, 3 do job:send { n = n } end
    local status = job:wait_for_status(function(status) return status.messages_out == 3 end, "three outputs")

    assert.are.same({ "watched", "running", 3, 0 }, { status.job, status.state, status.messages_in, status.lag })
    assert.are.same({ "Partition 0", 3 }, { status.tasks[1].name, status.tasks[1].inputs[1].offset })
    assert.are.equal("application/json", job:get("/status?fresh").headers["content-type"])
    assert.are.equal(200, job:get("/healthz").code)
    job:stop()
  end)

  it("is healthy but not ready while a task is held, and masks secrets in the error", function()
    local job = endpoint.start(endpoint.ECHO):wait_until_ready()
    job:send { fail = "no login with correct-horse-battery" }
    local held = job:wait_until_held()
    assert.are.same({ 200, 503 }, { job:get("/healthz").code, job:get("/readyz").code })
    assert.matches("^not ready: it has waited %d+ s for a reload", job:get("/readyz").body)
    assert.matches("task.lua:2: no login with", held.tasks[1].error, 1, true)
    assert.not_matches("horse", held.tasks[1].error)

    job:reload "return { process = function() end }"
    local mended = job:wait_for_status(function(status) return status.last_reload ~= neap.json.null end, "the reload")
    job:wait_until_ready()
    assert.is_true(mended.last_reload.ok)
    assert.are_not.equal(held.code_hash, mended.code_hash)
    job:stop()
  end)

  it("answers while a script is blocked", function()
    local job = endpoint.start("return { process = function() " .. BLOCK .. " end }"):wait_until_ready()
    job:send {}
    job.process:wait_for_log "blocked"
    for _, path in ipairs { "/", "/metrics", "/status", "/healthz", "/readyz" } do
      assert.are.equal(200, job:get(path).code, path)
    end
    command.write(job.folder .. "/go", "")
    job:stop()
  end)

  it("is not ready until init has returned", function()
    local job = endpoint.start("return { process = print, init = function() " .. BLOCK .. " end }")
    job.process:wait_for_log "blocked"
    assert.are.same({ 200, 503 }, { job:get("/healthz").code, job:get("/readyz").code })
    command.write(job.folder .. "/go", "")
    job:wait_until_ready():stop()
  end)

  it("serves GET and HEAD of its own paths, and nothing else", function()
    local job = endpoint.start(endpoint.ECHO)
    assert.are.equal(200, job:request("HEAD", "/healthz").code)
    for _, method in ipairs { "POST", "PUT", "DELETE", "OPTIONS" } do
      local answer = job:request(method, "/status")
      assert.are.same({ 405, "GET, HEAD" }, { answer.code, answer.headers.allow })
    end
    assert.are.equal(404, job:get("/job.lua").code)
    job:stop()
  end)

  it("keeps a connection open for the next request", function()
    local job = endpoint.start(endpoint.ECHO)
    local connection = job:connect()
    for _ = 1, 3 do
      assert(connection:send "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
      assert.are.equal("ok\n", endpoint.receive(connection).body)
    end
    job:stop()
    connection:close()
  end)

  it("closes the stalest of many stalled clients, and goes on working", function()
    local job = endpoint.start(endpoint.ECHO):wait_until_ready()
    local stalled = {}
    for i = 1, 300 do
      stalled[i] = job:connect()
      stalled[i]:send "GET /status HTTP/1.1\r\nHost: loc"
    end
    assert.are.equal(200, job:get("/healthz").code)
    -- Had that answer waited for the stalled ones to time out, most of them would be closed by now.
    assert(stalled[250]:send "alhost\r\n\r\n")
    assert.are.equal(200, endpoint.receive(stalled[250]).code)
    assert.is_nil(stalled[1]:receive())
    job:send { n = 1 }
    job.process:wait_for_records(1)
    assert.is_true(tonumber(job:get("/metrics").body:match "\nprocess_open_fds (%d+)") < 150)
    job:stop()
    for _, connection in ipairs(stalled) do connection:close() end
  end)

  it("survives malformed requests, and keeps them out of the log", function()
    local job = endpoint.start(endpoint.ECHO):wait_until_ready()
    local log = job.process:stderr()
    for _, request in ipairs {
      "\22\3\1\2\0\1\0\1\252\3\3\r\n\r\n",
      "GET\r\n\r\n",
      "GET / HTTP/9.9\r\n\r\n",
      "GET /" .. ("x"):rep(100000) .. " HTTP/1.1\r\n\r\n",
      "GET / HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
      "GET / HTTP/1.1\r\nContent-Length: 5\r\n\r\nhello",
      "GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    } do
      local connection = job:connect()
      connection:send(request)
      connection:shutdown "send"
      assert.not_matches(" 200 ", connection:receive() or "")
      connection:close()
    end
    assert.are.equal(200, job:get("/readyz").code)
    assert.are.equal(log, job.process:stderr())
    job:stop()
  end)

  local function run_with(address)
    local arguments = { "run", ".", "--input", "events=events.jsonl", "--admin", address }
    return command.run(arguments, { cwd = endpoint.folder(endpoint.ECHO) })
  end

  it("refuses what is not an address", function()
    for _, address in ipairs { "http", "65536", "localhost:", "::1:9090", "http://localhost:9090", "80 " } do
      local result = run_with(address)
      assert.are.equal(2, result.status, address)
      assert.matches("[HOST:]PORT", result.stderr, 1, true)
    end
  end)

  it("names a port that is taken", function()
    local job = endpoint.start(endpoint.ECHO)
    local result = run_with("127.0.0.1:" .. job.port)
    assert.are_not.equal(0, result.status)
    assert.matches("cannot listen on port " .. job.port, result.stderr)
    job:stop()
  end)
end)
