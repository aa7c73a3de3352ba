name: Test and publish the book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # Debian packages Chromium itself; Ubuntu's package is only a snap.
    container: python:3.11-bookworm
    timeout-minutes: 60
    permissions:
      contents: read
      pages: read
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # tools/check_install.sh refuses a shallow clone
      - run: git config --global --add safe.directory '*'
      - name: Find the site's address
        id: pages
        if: github.event_name == 'push'
        continue-on-error: true # the tests should run even if Pages is switched off
        uses: actions/configure-pages@v6
      - name: Build the PDF, which the site then takes in
        run: |
          apt-get update -qq
          DEBIAN_FRONTEND=noninteractive apt-get install -y -qq \
            latexmk texlive-xetex texlive-latex-extra fonts-freefont-otf poppler-utils
          make pdf
      - name: Put the newer Pythons on PATH
        shell: bash
        run: |
          source tools/pythons.sh
          UV_PYTHON_BIN_DIR=/usr/local/bin .venv/bin/uv python install "$colab" "$newest"
      - run: .ci/run
        env:
          BOOK_SITE_URL: ${{ steps.pages.outputs.base_url }}
          BOOK_REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    concurrency: pages
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
