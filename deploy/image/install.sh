#!/bin/sh
# Run by the Dockerfile: makes /opt/hashmesh from the checkout in /source.
set -eu
cd /source
prefix=/opt/hashmesh

if ls deploy/wheels/*.whl >/dev/null 2>&1; then
    export PIP_NO_INDEX=1 PIP_FIND_LINKS=/source/deploy/wheels
fi
python -m venv /tmp/installer
python -m venv --without-pip $prefix
/tmp/installer/bin/pip --python $prefix/bin/python install --quiet --no-cache-dir --no-compile \
    --disable-pip-version-check --constraint requirements-dev.txt .

packages=$($prefix/bin/python -c "import sysconfig; print(sysconfig.get_path('purelib'))")
find "$packages" -type d -name tests -prune -exec rm -r {} +
install -m 644 deploy/image/prebuilt_kernels.py deploy/image/kernel_locator.py "$packages"
install -m 755 deploy/image/launch.py $prefix/bin/hashmesh
install -m 755 deploy/image/healthy.py $prefix/bin/hashmesh-healthy

# Nothing can be cached at run time, since the root is read-only.
$prefix/bin/python -m compileall -q -j 0 "$packages"
$prefix/bin/python -m prebuilt_kernels
chmod -R a+rX $prefix
