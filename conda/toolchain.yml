# All that the build needs but PMIx (see scripts/lib.sh),
# for users without root and for the tarball.
#
# Every command loads the libraries, often from a shared file system. So versions and builds that
# bring further libraries are avoided.
channels: [conda-forge, nodefaults]
dependencies:
  - cli11=2.7.2
  - cmake=4.2.3 # later ones need ICU
  - cppzmq=4.11.0
  - fmt=12.1.0
  - gmock=1.17.0
  - gtest=1.17.0
  - gxx_linux-64=14.4.0
  - libboost-headers=1.91.0
  - libevent=2.1.12
  - libhwloc=2.13.0
  - libprotobuf=3.21.12 # Debian's version; later ones need over forty libraries of Abseil
  - libsodium=1.0.18
  - libsqlite=3.54.1=h0737f62_100 # without ICU
  - libxml2=2.15.4=ha7a5771_1 # without ICU
  - ninja=1.13.2
  - nlohmann_json=3.12.0
  - patchelf=0.19.2
  - pkg-config=0.29.2
  - pugixml=1.15
  - rapidjson=1.1.0.post20250205
  - spdlog=1.17.0
  - sysroot_linux-64=2.17 # the oldest glibc that the libraries above are built for
  - tomlplusplus=3.3.0
  - zeromq=4.3.5=h59595ed_1 # without Kerberos and OpenSSL
  - zlib=1.3.2
