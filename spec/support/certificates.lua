-- Self-signed certificates for 127.0.0.1, for the servers that specs start and for their clients.
local command = require "spec.support.command"

local certificates = { KEY_PASSWORD = "medlar" }

local MAKE_KEYS = [[
  for name in server client; do
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=$name \
      -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.crt || exit
  done
  openssl pkey -in client.key -aes128 -passout env:PASSWORD -out locked.key &&
    openssl pkcs12 -export -in client.crt -inkey client.key -passout env:PASSWORD -out client.p12]]

-- A temporary folder with server.crt and .key, client.crt and .key, and locked.key and client.p12 under KEY_PASSWORD.
function certificates.make()
  local folder = command.folder()
  local made = command.shell(MAKE_KEYS, { cwd = folder, env = { PASSWORD = certificates.KEY_PASSWORD } })
  assert(made.status == 0, made.stderr)
  return folder
end

return certificates
