-- The command on files, with real services on loopback.
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local fixture = require "spec.cli.fixture"
local http_service = require "spec.support.http_service"
local socket = require "socket"

local ENV = { no_proxy = "*" }
local NGHTTPD = command.exists "/usr/sbin/nghttpd" and "/usr/sbin/nghttpd" or "nghttpd"

-- A job that sends what `body` returns for each of the numbers up to `count`. It may use `value`, `url` and `http`.
local function job(url, body, count)
  local task = fixture.task(("(function(http, url) %s end)(require('neap').http, %q)"):format(body, url))
  local numbers = {}
  for i = 1, count or 1 do numbers[i] = i .. "\n" end
  return fixture.job(nil, { ["task.lua"] = task, events = table.concat(numbers) })
end

local function run(url, body, count, concurrency)
  local result = fixture.run(job(url, body, count), { "--set", "task.max.concurrency=" .. (concurrency or 1) }, ENV)
  return command.records(fixture.expect(result, 0).stdout), result
end

local function result_of(url, body)
  return run(url, body)[1]
end

local function map_of(list)
  local map = {}
  for _, pair in ipairs(list) do map[pair[1]] = pair[2] end
  return map
end

describe("neap.http, with a real service,", function()
  after_each(command.clean_up)

  it("keeps its connections from one burst to the next", function()
    local service = http_service.start()
    -- The first of each burst is the slowest, so all the others' connections are idle before the next burst.
    local values = run(service.url, [[
      return tonumber(http.get(url, { query = { body = value, delay_ms = value % 100 == 1 and 200 or 50 } }).body)
    ]], 400, 100)
    for i = 1, 400 do assert.are.equal(i, values[i]) end
    local counts = service:counts()
    assert.are.equal(400, counts.requests)
    assert.is_true(counts.most_at_once > 1 and counts.connections <= 100, counts.connections)
  end)

  it("leaves half of the open files to the rest of the job", function()
    local service = http_service.start()
    local folder = job(service.url, "return http.get(url, { query = { delay_ms = 50 } }).status", 300)
    local result = command.shell(
      'ulimit -n 128; "$NEAP" run . --input events=events --set task.max.concurrency=300 --state-dir state',
      { cwd = folder, env = ENV })
    assert.are.equal(300, #command.records(fixture.expect(result, 0).stdout))
    assert.is_nil(result.stderr:find "trying again")
    assert.is_true(service:counts().connections <= 64)
  end)

  it("sends a value with a line break or an & as one value", function()
    local echo = result_of(http_service.start().url, [[
      local options = { query = { q = "1&admin=2\r\n" }, headers = { A = "b\r\nAdmin: 1", E = "" } }
      return http.get(url .. "/a b", options).json
    ]])
    assert.are.same({ "/a%20b", { { "q", "1&admin=2\r\n" } } }, { echo.path, echo.query })
    local headers = map_of(echo.headers)
    assert.are.same({ a = "b  Admin: 1", e = "" }, { a = headers.a, e = headers.e, admin = headers.admin })
  end)

  it("gives each method the length and the type that it should have, and no other", function()
    local seen = result_of(http_service.start().url, [[
      local function echo(options) options.url = url; return http.request(options).json end
      local head = http.request { method = "HEAD", url = url .. "?size=99" }
      return { echo { method = "POST" }, echo { method = "PUT", body = "abc" }, echo { method = "DELETE" },
        echo { json = 1 }, { head.body, head.headers["Content-Length"] } }
    ]])
    assert.are.same({ "", "99" }, table.remove(seen))
    for i, echo in ipairs(seen) do
      local headers = map_of(echo.headers)
      seen[i] = { echo.method, echo.body, length = headers["content-length"], type = headers["content-type"] }
    end
    assert.are.same({ { "POST", "", length = "0" }, { "PUT", "abc", length = "3" }, { "DELETE", "" },
      { "GET", "1", length = "1", type = "application/json" } }, seen)
  end)

  it("decompresses a reply, and joins its repeated headers", function()
    assert.are.same({ "ababab", "1, 2" }, result_of(http_service.start().url, [[
      local reply = http.get(url, { query = { gzip = 1, hints = 1, body = "ab", size = 3, header = { "A:1", "a:2" } } })
      return { reply.body, reply.headers.a, reply.headers.link }
    ]]))
  end)

  it("raises for what no retry would mend, and goes on", function()
    local service = http_service.start()
    local problems = result_of(service.url, [[
      local function problem(options) return select(2, pcall(http.get, url, options)) end
      return { problem { query = { gzip = 1, size = 64 * 1024 * 1024 + 1 } },
        problem { query = { header = "Content-Encoding:gzip" } }, problem { headers = { A = ("x"):rep(70000) } } }
    ]])
    assert.matches("the reply is longer than 67108864 bytes", problems[1])
    assert.matches("content unencoding", problems[2])
    assert.matches("the URL and the headers are longer than", problems[3])
    assert.are.equal(2, service:counts().requests)
  end)

  it("waits for as long as Retry-After asks", function()
    local service = http_service.start()
    local waited_ms = result_of(service.url, [[
      FIRST_MS = FIRST_MS or require("neap").now_ms()
      http.get(url .. "?times=1&status=429&header=Retry-After:1")
      return require("neap").now_ms() - FIRST_MS
    ]])
    assert.is_true(waited_ms >= 990, waited_ms) -- Two clocks round their milliseconds.
    assert.are.equal(2, service:counts().requests)
  end)

  it("sends a POST with no retry once, though a reused connection closes", function()
    local service = http_service.start()
    assert.are.equal("the connection closed before the reply", result_of(service.url, [[
      http.get(url)
      return select(2, http.post(url .. "?drop=1", { retry = false }))
    ]]))
    assert.are.equal(2, service:counts().requests)
  end)

  it("keeps credentials out of the log, the status and the metrics", function()
    local service = http_service.start()
    service:set "status=503"
    local folder = job("http://ann:hunter2@" .. service.host .. "/p", [[
      return http.get(url, { query = { key = "hunter3" }, headers = { ["X-Key"] = "hunter4" } })
    ]])
    local flags = { "--admin", "0", "--set", "log.level=debug", "--set", "task.on.error=hold" }
    local process = fixture.start(folder, flags, ENV)
    local admin = process:wait_until(function() return process:stderr():match "http://127%.0%.0%.1:%d+" end)
    local seen = {}
    local function wait_for(path, text)
      process:wait_until(function()
        seen[#seen + 1] = command.run({ "-s", admin .. path }, { program = "curl", env = ENV }).stdout
        return seen[#seen]:find(text, 1, true)
      end, text)
    end
    process:write "1\n"
    wait_for("/status", "the service at " .. service.host)
    service:set "status=400" -- Its body is the echo of the request.
    wait_for("/status", "gave status 400")
    wait_for("/metrics", ('host="%s",status="400"'):format(service.host))
    local public = command.run({ "-s", "-H", "Host: example.test", admin .. "/status" },
      { program = "curl", env = ENV })
    assert.is_truthy(public.stdout:find(service.host .. "[private] gave status 400", 1, true), public.stdout)

    local all = table.concat(seen) .. process:stop().stderr
    for _, secret in ipairs { "hunter", require("neap").base64.encode "ann:hunter2" } do
      assert.is_nil(all:find(secret, 1, true), all)
    end
  end)

  it("verifies the server's certificate and name, and can show its own", function()
    local folder = certificates.make()
    local service = http_service.start { tls = folder, mutual = true }
    local outcomes = result_of(service.url, ([[
      local folder, password = %q, %q
      local function outcome(address, tls)
        local reply, reason = http.get(address, { tls = tls, retry = false })
        return reason or reply.status
      end
      local own = { ca_file = folder .. "/server.crt", certificate_file = folder .. "/client.crt",
        key_file = folder .. "/locked.key", key_password = password }
      return { outcome(url, own), outcome(url), outcome(url:gsub("127.0.0.1", "localhost"), own),
        outcome(url, { ca_file = own.ca_file }) }
    ]]):format(folder, certificates.KEY_PASSWORD))
    assert.are.equal(200, outcomes[1])
    assert.matches("self.signed certificate", outcomes[2])
    assert.matches("name 'localhost'", outcomes[3])
    assert.is_string(outcomes[4])
    assert.are.equal(1, service:counts().requests)
  end)

  it("trusts the authorities in SSL_CERT_FILE", function()
    local folder = certificates.make()
    local result = fixture.run(job(http_service.start { tls = folder }.url, "return http.get(url).status"), {},
      { no_proxy = "*", SSL_CERT_FILE = folder .. "/server.crt" })
    assert.are.same({ 200 }, command.records(fixture.expect(result, 0).stdout))
  end)

  it("multiplexes HTTP/2 on one connection, also with replies that overfill libcurl's buffers", function()
    local folder = certificates.make()
    command.write(folder .. "/large", ("x"):rep(100000))
    local listener = assert(socket.bind("127.0.0.1", 0))
    local port = select(2, listener:getsockname())
    listener:close()
    local server = command.spawn({ "--verbose", "--address", "127.0.0.1", port, "server.key", "server.crt" },
      { program = NGHTTPD, cwd = folder })
    server:wait_until(function() return server:stdout():find "listen" end, "it to listen")

    local sizes = run("https://127.0.0.1:" .. port, ([[
      return #assert(http.get(url .. "/large", { tls = { ca_file = %q }, retry = false })).body
    ]]):format(folder .. "/server.crt"), 200, 8)
    for i = 1, 200 do assert.are.equal(100000, sizes[i]) end
    assert.are.equal(200, select(2, server:stdout():gsub("%[id=1%][^\n]* :path: /large", "")))
  end)

  it("runs the example job on its samples", function()
    local url = http_service.start().url .. '/score?body={"risk":0.9}'
    local result = command.run({ "run", "scripts/fraud-scores", "--set", "app.scorer.url=" .. url, "--input-format",
      "records", "--input", "payments=scripts/fraud-scores/payments.jsonl", "--output-format", "values" },
      { env = ENV })
    assert.are.same({ payment = "p-3", verdict = "declined" }, command.records(fixture.expect(result, 0).stdout)[3])
  end)
end)
