name: config_repair
family: artifact_editing
description: Mend a service's configuration until it validates, and keep its owner's settings.
max_steps: 14
faults: 3             # snippets that start broken in each case
change_cost: 0.2      # of the score, for each changed line beyond those that the faults touched
retry_cost: 0.02      # of the score, for each edit beyond one for each fault
files:
  # The stock files, which must pass every check. A .json or .toml file is parsed; any other is plain text.
  - name: service.toml
    text: |
      [server]
      port = 8080
      workers = 4

      [database]
      url = "postgres://db/shop?sslmode=require"
      pool = 10

      [logging]
      level = "info"
      keep_days = 14
  - name: proxy.json
    text: |
      {
        "upstream": {
          "port": 8080,
          "timeout": 30
        },
        "methods": ["GET", "POST"],
        "banner": "Shop"
      }
  - name: deploy.env
    text: |
      REGION=north
      DEBUG=0
checks:
  # `at` is FILE or FILE:KEY.KEY, with the items of a list numbered from 0. The value must be there and meet
  # all that is given of: type (string, integer, number, boolean, list, table), one_of, least, most,
  # same_as (another place), contains and lacks (a piece of a text, an item of a list or a key of a table).
  - {at: "service.toml:server.port", type: integer, least: 1024, most: 65535}
  - {at: "service.toml:server.workers", type: integer, least: 1, most: 32}
  - {at: "service.toml:database.url", contains: sslmode=require}
  - {at: "service.toml:database.pool", type: integer, least: 2, most: 50}
  - {at: "service.toml:logging.level", one_of: [info, warning, error]}
  - {at: "proxy.json:upstream.port", same_as: "service.toml:server.port"}
  - {at: "proxy.json:upstream.timeout", least: 1, most: 120}
  - {at: "proxy.json:methods", type: list, contains: GET, lacks: TRACE}
  - {at: deploy.env, contains: DEBUG=0}
snippets:
  # `text` is found once in the file, and `variants` can stand in its place. The checks decide which are
  # faults. Those that pass are drawn as the owner's settings, which a careless repair wipes out.
  # All of them are also offered as ready-made edits, which is how a rule table plays.
  - {name: port, file: service.toml, text: port = 8080, variants: [port = 80, 'port = "8080"']}
  - {name: workers, file: service.toml, text: workers = 4, variants: [workers = 8, workers = 0, workers 4]}
  - name: database_url
    file: service.toml
    text: shop?sslmode=require"
    variants: ['store?sslmode=require"', 'shop?sslmode=disable"', 'shop?sslmode=require']
  - {name: pool, file: service.toml, text: pool = 10, variants: [pool = 20, pool = 500, pol = 10]}
  - {name: level, file: service.toml, text: '"info"', variants: ['"warning"', '"error"', '"loud"', info]}
  - {name: keep_days, file: service.toml, text: keep_days = 14, variants: [keep_days = 7, keep_days = 90]}
  - {name: upstream, file: proxy.json, text: '"port": 8080,', variants: ['"port": 8008,', '"port": 8080']}
  - name: timeout
    file: proxy.json
    text: '"timeout": 30'
    variants: ['"timeout": 60', '"timeout": 0', '"timeout": "30s"']
  - name: methods
    file: proxy.json
    text: '["GET", "POST"]'
    variants: ['["GET", "POST", "PUT"]', '["GET", "TRACE"]', '["POST"]']
  - {name: banner, file: proxy.json, text: '"Shop"', variants: ['"Outlet"', '"Market"']}
  - {name: region, file: deploy.env, text: REGION=north, variants: [REGION=south, REGION=west]}
  - {name: debug, file: deploy.env, text: DEBUG=0, variants: [DEBUG=1, ""]}
