# shellcheck shell=bash
# The Debian packages that the scripts need, and how the missing ones are installed.

# shellcheck disable=SC2034  # The scripts that source this file use these.
{
  build_packages=(
    g++ cmake ninja-build pkg-config
    libabsl-dev libboost-dev libcivetweb-dev libcli11-dev libexpected-dev libfmt-dev libidn-dev
    libinih-dev libldap-dev libpam0g-dev libpq-dev libspdlog-dev libssl-dev libsystemd-dev libuv1-dev
    libcereal-dev
    libxxhash-dev nlohmann-json3-dev prometheus-cpp-dev libcurl4-openssl-dev libcpp-jwt-dev zlib1g-dev
  )
  server_packages=(postgresql-15 postgresql-client-15)
  test_packages=(chromium haproxy libgtest-dev libpam-wrapper openssl pgbouncer prometheus python3 python3-yaml slapd)
  driver_packages=(
    golang-go golang-github-jackc-pgx-v4-dev golang-github-lib-pq-dev libpostgresql-jdbc-java
    openjdk-17-jdk-headless php-cli php-pgsql python3-asyncpg python3-psycopg
  )
  # Node.js from other makers includes npm, and conflicts with Debian's package of it.
  command -v npm >/dev/null || driver_packages+=(npm)
  lint_packages=(clang-format-19 clang-tidy-19 flake8 mypy shellcheck)
  fuzz_packages=(clang-19 libclang-rt-19-dev libgtest-dev)
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# install_packages NAME...
# Installs those that are missing. No database cluster is created and no service is started, now
# or at the next boot.
install_packages() (
  missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || exit 0
  echo "Installing ${missing[*]}"

  temporary=()
  trap 'as_root rm -f "${temporary[@]}"' EXIT
  # while_installing FILE TEXT
  while_installing() {
    [[ ! -e $1 ]] || return 0
    temporary+=("$1")
    echo "$2" | as_root install -D -m 755 /dev/stdin "$1"
  }
  while_installing /usr/sbin/policy-rc.d $'#!/bin/sh\nexit 101'
  while_installing /etc/postgresql-common/createcluster.d/pgbraid.conf 'create_main_cluster = false'

  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
  for package in "${missing[@]}"; do
    [[ ! -e /etc/init.d/$package ]] || as_root update-rc.d "$package" disable
  done
)
