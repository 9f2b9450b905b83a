"""`elastiq ros`: a ROS 2 node that reaches the service through `Client`."""
