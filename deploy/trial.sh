#!/bin/sh
# What each container of compose.yaml runs. Every step is skipped once it is done.
set -eu
role=$1
invites=${INVITES:-/invites}
port=${PORT:-7443}

if [ "$role" = coordinator ]; then
    [ -e "$FEDPCA_STATE/coordinator.json" ] ||
        fedpca-coordinator init --host "${COORDINATOR:-coordinator}" --port "$port"
    for site in oslo lyon porto; do
        [ -e "$invites/$site.invite" ] ||
            fedpca-coordinator invite "$site" --out "$invites/$site.invite"
    done
    exec fedpca-coordinator serve --listen "${LISTEN:-[::]}:$port"
fi

[ -e "$FEDPCA_HOME/identity.json" ] || fedpca enroll "$invites/$role.invite"
[ -e data.csv ] || python -c "
import numpy as np
mixing = np.random.default_rng(0).normal(size=(3, 20)) * [[9], [5], [3]]
rng = np.random.default_rng(list(b'$role'))
np.savetxt('data.csv', rng.normal(size=(200, 3)) @ mixing + rng.normal(size=(200, 20)), delimiter=',')
"
until fedpca status trial >/dev/null 2>&1; do
    if [ "$role" = oslo ]; then fedpca create trial --sites oslo,lyon,porto -k 3; else sleep 1; fi
done
exec fedpca join trial data.csv --out result --overwrite --yes
