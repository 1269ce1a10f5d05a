# A head and two workers on a network with no way out, to try a cluster on one machine.
# See docs/clusters.md.
x-node: &node
  image: ${ORCHESTRATE_NODE_IMAGE:-orchestrate/node:latest}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  shm_size: 1gb
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN to a long random string}

x-worker: &worker
  <<: *node
  depends_on: [head]
  command: ray start --block --address head:6379 --num-cpus 1 --object-store-memory 200000000

services:
  head:
    <<: *node
    hostname: head
    command: >-
      ray start --block --head --num-cpus 0 --include-dashboard false
      --object-store-memory 200000000
    volumes: ["runs:/home/ray/runs"]
  worker-1:
    <<: *worker
    hostname: worker-1
    cpuset: "0"
  worker-2:
    <<: *worker
    hostname: worker-2
    cpuset: "1"

networks:
  default:
    internal: true

volumes:
  runs:
