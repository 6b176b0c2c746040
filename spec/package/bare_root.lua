-- Tries the packages on a bare Debian 12 root. `scripts/dev/package --check` runs this, and the test command does not.
-- luacheck: std +busted
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local kafka_secure = require "spec.support.kafka_secure"
local uv = require "luv"

local TARBALL, DEB = assert(os.getenv "NEAP_TARBALL"), assert(os.getenv "NEAP_DEB")
local NOBODY, ROOT = "65534:65534", "0:0"
local TRY_A_JOB = [[
  neap new shop; cd shop
  echo 'it("has zones", function() require("neap").time.floor(0, "day", "Asia/Tokyo") end)' >spec/zone_spec.lua
  neap test; neap run . --input orders=orders.jsonl]]
local IT_WORKED = '3 successes / 0 failures.*"total":11'
-- Neap loads each of its own libraries on first use. This uses them all, and names any that was not loaded.
local USE_EACH_LIBRARY = [[
  cd "$(mktemp -d)"; cp /tmp/takings/* .
  echo 'it("has patterns", function() assert(require("neap").re.match("a", "a")) end)' >pattern_spec.lua
  export LD_DEBUG=files LD_DEBUG_OUTPUT="$PWD/loaded"
  neap test .
  neap run . --until end --create-topics 1 --brokers %s --set schema.registry.url=%s
  for library in "$(dirname "$(realpath "$(command -v neap)")")"/../lib/neap/libneap-*.so; do
    grep -q "calling init: .*/${library##*/}" loaded.* || { echo "$library was not loaded"; exit 1; }
  done]]

local function succeed(result)
  assert(result.status == 0, result.stdout .. result.stderr)
  return result
end

-- The namespaces take all mounts and processes with them when it ends.
local function as_root(arguments)
  return command.run({ uv.getuid() == 0 and {} or "sudo", "unshare", "--mount", "--pid", "--fork", "--kill-child",
    arguments }, { program = "env", timeout_ms = 1200000 })
end

describe("on a bare Debian 12 root", function()
  local root, secure, registry_url

  -- Runs a script in the root's /tmp, with no variable of ours.
  local function inside(user, script)
    return as_root { "--mount-proc=" .. root .. "/proc", "chroot", "--userspec", user, root, "env", "-i",
      "PATH=/tmp/bin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/tmp", "sh", "-ec", "cd /tmp\n" .. script }
  end

  local function copy_in(path, folder)
    return command.write(root .. "/tmp/" .. (folder or "") .. path:match "[^/]*$", command.read(path)):sub(#root + 1)
  end

  lazy_setup(function()
    root = assert(uv.fs_mkdtemp(uv.os_tmpdir() .. "/neap-root-XXXXXX"))
    assert(uv.fs_chmod(root, tonumber("755", 8)))
    succeed(as_root { "debootstrap", "--variant=minbase", "bookworm", root })
    secure = kafka_secure.start()
    registry_url = succeed(command.run({ "registry", "start" }, { program = "scripts/dev/kafka", timeout_ms = 600000,
      env = { NEAP_KAFKA_DIR = secure.broker.folder } })).stdout:match "(%S+)%s*$"
    for name in uv.fs_scandir_next, assert(uv.fs_scandir "scripts/takings") do
      copy_in("scripts/takings/" .. name, "takings/")
    end
    succeed(inside(NOBODY, ([[
      mkdir bin 'any folder'
      tar -xzf %s -C 'any folder'
      ln -s "$PWD/any folder"/neap-*/bin/neap bin/]]):format(copy_in(TARBALL))))
  end)

  lazy_teardown(function()
    if secure then secure:destroy() end
    succeed(as_root { "rm", "-rf", "--one-file-system", root })
    command.clean_up()
  end)

  -- Runs a job that signs in with `config`, and trusts `certificate` or else the system's.
  local function sign_in(config, certificate)
    local job = secure:counter(config)
    config["kafka.ssl.ca.location"] = certificate
    job:save()
    for _, name in ipairs { "job.lua", "task.lua" } do copy_in(job.folder .. "/" .. name) end
    return inside(NOBODY, "neap run . --until end --brokers " .. secure.address)
  end

  local function assert_counted(result)
    assert.are.same({ a = 1 }, kafka.totals(succeed(result).stderr))
  end

  local function use_each_library(url)
    return inside(NOBODY, USE_EACH_LIBRARY:format(secure.broker.address, url or registry_url))
  end

  describe("the tarball, unpacked by a user who is not root,", function()
    it("makes, tests and runs a job, through a symlink", function()
      assert.matches(IT_WORKED, succeed(inside(NOBODY, TRY_A_JOB)).stdout)
    end)

    it("loads each of Neap's libraries, and registers a schema", function()
      assert.matches("Registered takings.proto", succeed(use_each_library()).stderr, 1, true)
    end)

    it("lacks no library", function()
      local needs = succeed(inside(NOBODY, "find 'any folder' -name '*.so*' -exec ldd {} +")).stdout
      assert.matches("any folder/[^\n]*/libssl%.so", needs)
      assert.is_nil(needs:find "not found", needs)
    end)

    it("signs in with SCRAM", function()
      assert_counted(sign_in(secure:password "SCRAM-SHA-512", copy_in(secure.keys .. "/broker.crt")))
    end)

    it("signs in with OIDC", function()
      assert_counted(sign_in(secure:oidc(), copy_in(secure.keys .. "/broker.crt")))
    end)
  end)

  describe("the manual's Dockerfile", function()
    lazy_setup(function()
      local recipe = command.read "docs/getting-started.md":match "```dockerfile\n(.-)```"
      assert.matches("^FROM debian:12%-slim\n", recipe)
      -- ADD unpacks an archive. The other steps that change files are RUN.
      local script = { "rm -r bin shop 'any folder'" }
      for step, rest in recipe:gsub("\\\n", ""):gmatch "(%u+) ([^\n]*)" do
        if step == "RUN" then script[#script + 1] = rest end
        if step == "ADD" then script[#script + 1] = ("tar -xzf %s -C %s"):format(rest:match "(%S+) (%S+)") end
      end
      succeed(inside(ROOT, table.concat(script, "\n")))
    end)

    it("makes, tests and runs a job", function()
      assert.matches(IT_WORKED, succeed(inside(NOBODY, TRY_A_JOB)).stdout)
    end)

    it("trusts the system's CA certificates and no others, for the broker, the issuer and the registry", function()
      local refused = sign_in(secure:password "SCRAM-SHA-256")
      assert.are.equal(1, refused.status)
      assert.matches("certificate verify failed", refused.stderr)

      succeed(inside(ROOT, ("cp %s /usr/local/share/ca-certificates/; update-ca-certificates")
        :format(copy_in(secure.keys .. "/broker.crt"))))
      assert_counted(sign_in(secure:password "SCRAM-SHA-256"))

      local port, config = select(4, secure.broker:ports()), secure:oidc()
      local function serve_with_tls(inner_port)
        local proxy = command.spawn({ "-d", "-d",
          ("OPENSSL-LISTEN:%d,bind=127.0.0.1,fork,reuseaddr,verify=0,cert=%s/broker.pem"):format(port, secure.keys),
          "TCP:127.0.0.1:" .. inner_port }, { program = "socat" })
        proxy:wait_for_log "listening on"
        return proxy
      end
      local proxy = serve_with_tls(secure.issuer.port)
      config["kafka.sasl.oauthbearer.token.endpoint.url"] = ("https://127.0.0.1:%d/token"):format(port)
      assert_counted(sign_in(config))

      proxy:stop()
      local registry_port, path = registry_url:match ":(%d+)(/.*)"
      serve_with_tls(registry_port)
      succeed(use_each_library(("https://127.0.0.1:%d%s"):format(port, path)))
    end)
  end)

  it("the .deb installs with all that it needs, runs a job, and loads each of Neap's libraries", function()
    succeed(inside(ROOT, ([[
      rm -rf shop /usr/local/bin/neap
      apt-get update
      apt-get install -y --no-install-recommends %s]]):format(copy_in(DEB))))
    assert.matches(IT_WORKED, succeed(inside(NOBODY, TRY_A_JOB)).stdout)
    succeed(use_each_library())
  end)
end)
