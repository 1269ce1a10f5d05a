# MADE-UP PRICES, to show the format. Replace them with your own quotes.
note: made-up prices
currency: USD

# These hold for every item, and an item may override them.
lifetime_years: 4
utilisation: 70%
electricity: 0.15     # for a kWh
pue: 1.4
host_watts: 600       # a server without its GPUs

# Each item is an offer. Those for hardware that you have not measured are left out.
hardware:
  - {name: A100, price: 0, per: server, devices: 8, support: 9000}   # owned already
  - {name: H100 SXM, price: 240000, per: server, devices: 8, support: 5%, resale: 15%}
  - {name: H100 SXM, hourly: 2.99}
  - {name: H100 SXM, hourly: 2.10, committed: yes}
  - {name: L40S, price: 8000, per: device, devices: 8}
