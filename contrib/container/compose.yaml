# A public https service. Put POSTERN_PUBLIC_URL=https://mcp.example.com in a file .env beside this
# one, and your servers in config/postern.json. --acme agrees to the certificate authority's terms.
name: postern

services:
  postern:
    build:
      context: ../..
      dockerfile: contrib/container/Dockerfile
    command: [serve, --listen, ":8443", --acme, --sandbox, --bundle]
    environment:
      POSTERN_PUBLIC_URL: ${POSTERN_PUBLIC_URL:?set it to a URL such as https://mcp.example.com}
      POSTERN_CONFIG: /etc/postern/postern.json
    ports:
      - "443:8443"
    volumes:
      # The whole folder, since a mounted file would not follow an editor that replaces it.
      - ./config:/etc/postern:ro
      - data:/var/lib/postern
      - files:/srv/files
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # Open calls get shutdownSeconds (default 10). Keep this 30 above it, for fetches and children.
    stop_grace_period: 60s

volumes:
  data:
  files:
