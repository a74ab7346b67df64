# A parallel data job: make each region's sales, total them side by side, and write one report.
#   engine run sales.yaml
name: sales
description: Total the sales of several regions in parallel, and write a CSV report

vars:
  regions: [north, south, east, west]
  rows: 50000

steps:
  - id: regions
    for_each: "{{ regions }}"
    max_parallel: 4
    steps:
      # Stands in for a download. A script gets its data as $ITEM and $VAR_NAME, never as pasted text.
      - id: fetch
        retries: 2
        run: |
          mkdir -p sales
          awk -v rows="$VAR_ROWS" -v seed="$(printf %s "$ITEM" | cksum | cut -d' ' -f1)" 'BEGIN {
            print "order,cents"
            for (i = 1; i <= rows; i++) print i "," (i * 7919 + seed) % 20000
          }' > "sales/$ITEM.csv"

      - id: total
        parse: json
        run: |
          awk -F, 'NR > 1 { cents += $2 } END { printf "{\"orders\": %d, \"revenue\": %.2f}", NR - 1, cents / 100 }' \
            "sales/$ITEM.csv"

      - id: row
        action: set
        value:
          region: "{{ item }}"
          orders: "{{ steps.total.output.orders }}"
          revenue: "{{ steps.total.output.revenue }}"

  - id: report
    action: file.write
    path: sales/report.csv
    format: csv
    content: "{{ steps.regions.output | sort(attribute='revenue', reverse=true) }}"
    files: [sales/report.csv]

output:
  orders: "{{ steps.regions.output | map(attribute='orders') | sum }}"
  report: "{{ steps.report.output }}"
