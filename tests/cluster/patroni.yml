scope: earmark
name: $name
etcd3:
  hosts: 127.0.0.1:$etcd_port
restapi:
  listen: 127.0.0.1:$api_port
  connect_address: 127.0.0.1:$api_port
watchdog:
  mode: "off"
bootstrap:
  initdb: [data-checksums, no-locale, no-sync, encoding: UTF8]
  dcs:
    synchronous_mode: $synchronous
    synchronous_mode_strict: $synchronous
    ttl: 20
    loop_wait: 2
    retry_timeout: 9
    primary_start_timeout: 0
    # The synchronous standby has all that was acknowledged, however far behind it seems.
    maximum_lag_on_failover: 1073741824
    postgresql:
      use_pg_rewind: true
      parameters:
        wal_keep_size: 512MB
postgresql:
  listen: 127.0.0.1:$port
  connect_address: 127.0.0.1:$port
  bin_dir: $programs
  data_dir: $folder/$name
  pgpass: $folder/$name.pgpass
  authentication:
    superuser: {username: postgres, password: $password}
    replication: {username: replicator, password: $password}
  parameters:
    unix_socket_directories: ""
  pg_hba:
    - host all all 127.0.0.1/32 scram-sha-256
    - host replication replicator 127.0.0.1/32 scram-sha-256
