#!/usr/bin/env bash
# build_tf2_msgs.sh DIR: add the one message of /tf to the ROS that `make test-ros` has built there. No wheel has it.
set -euo pipefail
cd "$1"
mkdir -p tf/msg
echo 'geometry_msgs/TransformStamped[] transforms' >tf/msg/TFMessage.msg
sed 's/control_msgs/tf2_msgs/' src/package.xml >tf/package.xml
cat >tf/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.20)
project(tf2_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
rosidl_generate_interfaces(tf2_msgs msg/TFMessage.msg DEPENDENCIES geometry_msgs)
ament_package()
END
export PATH=$PWD/venv/bin:$PATH AMENT_PREFIX_PATH=$PWD/venv
cmake -S tf -B tf/build -DBUILD_TESTING=OFF -DPython3_EXECUTABLE="$PWD/venv/bin/python" \
  -DCMAKE_PREFIX_PATH="$PWD/venv" -DCMAKE_INSTALL_PREFIX="$PWD/install"
cmake --build tf/build --target install
